package doctor

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/platform"
)

// judgeAbandoned judges a process of that name whose stdin and stdout have no other end.
func judgeAbandoned(t *testing.T, name string) error {
	program := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.Symlink("/bin/sh", program))
	cmd := exec.Command(program, "-c", "echo; kill -STOP $$; :")
	stdin, err := cmd.StdinPipe()
	require.NoError(t, err)
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	defer func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}()
	_, err = bufio.NewReader(stdout).ReadString('\n')
	require.NoError(t, err)
	require.NoError(t, stdin.Close())
	require.NoError(t, stdout.Close())

	leader, err := platform.Lookup(platform.Local(), cmd.Process.Pid)
	require.NoError(t, err)
	_, err = judgeLeak(leader, platform.Members{{Info: leader}})
	return err
}

func TestALeakThatRunsAContainerIsLeftAlone(t *testing.T) {
	t.Setenv(platform.MarkerVariable, "")
	require.NoError(t, judgeAbandoned(t, "server"))
	for _, client := range []string{"docker", "docker-compose", "podman", "podman-remote", "podman-compose", "nerdctl"} {
		require.ErrorContains(t, judgeAbandoned(t, client), "it runs a container", client)
	}
}
