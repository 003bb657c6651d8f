//go:build unix

package container

import (
	"context"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/fixture"
	"github.com/mcplc/mcplc/platform/internal/proc"
)

func TestMain(m *testing.M) {
	fixture.Main()
	m.Run()
}

var ours, theirs = strings.Repeat("a", 64), strings.Repeat("b", 64)

// fake is an engine whose containers are files that hold their label. The script runs
// before each request, in the engine's directory.
type fake struct {
	client
	dir string
}

const fakeProgram = `
echo "$*" >>requests
verb=$1; shift
case $verb in
ps) for c in containers/*; do
	if [ -f "$c" ] && [ "--filter=label=$(cat "$c")" = "$4" ]; then echo "${c#*/}"; fi
	done ;;
rm) shift; cd containers && rm "$@" ;;
esac`

func newFake(t *testing.T, script string) fake {
	dir := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(dir, "containers"), 0o700))
	for container, id := range map[string]events.InstanceID{ours: "ID", theirs: "ID2"} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, "containers", container), []byte(label(id)), 0o600))
	}
	words := []string{"DOCKER_CONTEXT=recorded", "HOME=" + dir, daemonImage + "=image", "/bin/sh", "-c", "cd; " + script + fakeProgram, "fake"}
	c, err := newClient(events.ContainerEngine{Command: words}, fixture.Patience)
	require.NoError(t, err)
	return fake{c, dir}
}

func (f fake) has(container string) bool {
	_, err := os.Stat(filepath.Join(f.dir, "containers", container))
	return err == nil
}

func (f fake) read(t *testing.T, file string) string {
	data, err := os.ReadFile(filepath.Join(f.dir, file))
	require.NoError(t, err)
	return string(data)
}

func TestRemovesTheLabelledAndNoOther(t *testing.T) {
	for name, script := range map[string]string{
		"plainly":            "",
		"--rm is quicker":    `[ $1 = stop ] && rm containers/a*`,
		"removal under way":  `[ $1 = rm ] && mkdir busy && { echo in progress >&2; exit 1; }`,
		"still being made":   `[ $1 = ps ] && mkdir making && exit`,
		"stop always fails":  `[ $1 = stop ] && exit 1`,
		"warnings on stderr": `echo warning >&2`,
	} {
		t.Run(name, func(t *testing.T) {
			f := newFake(t, script)
			removed, err := f.remove(t.Context(), "ID", time.Second, fixture.Patience)
			require.NoError(t, err)
			assert.Equal(t, []string{ours}, removed)
			assert.False(t, f.has(ours))
			assert.True(t, f.has(theirs))
			assert.NotContains(t, f.read(t, "requests"), theirs)
		})
	}
}

func TestAContainerInTheMakingIsAwaited(t *testing.T) {
	const unlisted = "[ $1 = ps ] && exit\n"
	for script, want := range map[string]string{
		``: "ps",
		`[ $1 = ps ] && { mkdir 1 || mkdir 2; } && exit`: "image events ps",
		unlisted + `[ $1 = image ] && exit 1`:            "",
		unlisted + `[ $1 = events ] && echo die`:         "image events",
	} {
		f := newFake(t, "touch requests; "+script)
		require.NoError(t, f.awaitCreation(t.Context(), "ID", fixture.Patience), script)
		verbs := []string{}
		for request := range strings.Lines(f.read(t, "requests")) {
			verbs = append(verbs, strings.Fields(request)[0])
		}
		assert.Equal(t, strings.Fields(want), verbs, script)
	}
	require.ErrorContains(t, newFake(t, unlisted).awaitCreation(t.Context(), "ID", 0), "may still be creating")
}

func TestGraceIsGivenUnlessHurried(t *testing.T) {
	f := newFake(t, "")
	_, err := f.remove(t.Context(), "ID", 1500*time.Millisecond, fixture.Patience)
	require.NoError(t, err)
	assert.Contains(t, f.read(t, "requests"), "stop -t 2 "+ours+"\nrm --force "+ours+"\n")

	f = newFake(t, "")
	hurry, cancel := context.WithCancel(t.Context())
	cancel()
	removed, err := f.remove(hurry, "ID", time.Hour, fixture.Patience)
	require.NoError(t, err)
	assert.Equal(t, []string{ours}, removed)
	assert.Contains(t, f.read(t, "requests"), "kill "+ours)
	assert.NotContains(t, f.read(t, "requests"), "stop")
}

func TestFailuresAreNamed(t *testing.T) {
	for script, want := range map[string]string{
		`echo warning >&2; echo cannot connect >&2; exit 1`: "sh ps: cannot connect",
		`exit 3`:                  "sh ps: exit status 3",
		`echo my-database`:        "something other than container ids",
		`[ $1 = rm ] && exit`:     "still lists container aaaaaaaaaaaa after",
		`[ $1 = rm ] && exit 125`: "sh rm: exit status 125",
	} {
		f := newFake(t, script)
		removed, err := f.remove(t.Context(), "ID", 0, 0)
		require.ErrorContains(t, err, want)
		assert.Empty(t, removed)
		assert.True(t, f.has(ours))
	}
	_, err := Remove(t.Context(), events.ContainerEngine{}, "ID", 0)
	require.ErrorContains(t, err, "not on record")
}

func TestTheCallersSettingsDoNotRedirect(t *testing.T) {
	t.Setenv("DOCKER_HOST", "elsewhere")
	t.Setenv("DOCKER_CONTEXT", "elsewhere")
	t.Setenv("MCPLC_INSTANCE", "elsewhere")
	f := newFake(t, `echo "$DOCKER_HOST,$DOCKER_CONTEXT,$MCPLC_INSTANCE" >seen`)
	_, err := f.remove(t.Context(), "ID", 0, fixture.Patience)
	require.NoError(t, err)
	assert.Equal(t, ",recorded,none\n", f.read(t, "seen"))
}

func TestAHungProgramEndsWithItsHelpers(t *testing.T) {
	helpers := fixture.NewTree(t)
	program, args := helpers.Command(fixture.Launcher)
	c, err := newClient(events.ContainerEngine{Command: append(append([]string{program}, args...), "--")}, time.Hour)
	require.NoError(t, err)
	limit, expire := context.WithCancel(t.Context())
	failed := make(chan error, 1)
	go func() {
		_, err := c.list(limit, "ID")
		failed <- err
	}()
	helpers.Await(fixture.Launcher.Size())
	expire()
	require.ErrorContains(t, <-failed, "ps did not answer")
	helpers.AwaitGone()

	c.limit = time.Millisecond
	_, err = c.remove(t.Context(), "ID", 0, 0)
	require.ErrorContains(t, err, "ps did not answer within 1ms")
}

func TestDockerWithoutADaemon(t *testing.T) {
	docker, err := exec.LookPath("docker")
	if version, _ := exec.Command(docker, "--version").Output(); err != nil || !strings.HasPrefix(string(version), "Docker") {
		t.Skip("Docker's client is not installed")
	}
	dir, err := os.MkdirTemp("/tmp", "mcplc") // a socket's path must be short
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	for network, anywhere := range map[string]string{"unix": filepath.Join(dir, "daemon.sock"), "tcp": "127.0.0.1:0"} {
		daemon := brokenDaemon(t, network, anywhere)
		socket := daemon.Addr().String()
		run := proc.Command{Path: docker, Args: []string{"docker", "run", "image"}, Env: []string{"HOME=" + dir, "DOCKER_HOST=" + network + "://" + socket}}
		_, wasThere := Label(run, "ID")
		require.NoError(t, daemon.Close())
		_, neverThere := Label(run, "ID")

		_, err = Remove(t.Context(), *wasThere, "ID", 0)
		require.ErrorContains(t, err, socket, "a daemon may have made one before it went")
		_, err = Remove(t.Context(), *neverThere, "ID", 0)
		require.NoError(t, err, "no daemon can have made a container")

		daemon = brokenDaemon(t, network, socket)
		_, err = Remove(t.Context(), *neverThere, "ID", 0)
		require.Error(t, err, "a daemon may have come since")
		if unix, ok := daemon.(*net.UnixListener); ok {
			unix.SetUnlinkOnClose(false) // as a crash leaves it
		}
		require.NoError(t, daemon.Close())
		_, stale := Label(run, "ID")
		_, err = Remove(t.Context(), *stale, "ID", 0)
		require.NoError(t, err)
	}
}

// brokenDaemon hangs up on every client.
func brokenDaemon(t *testing.T, network, address string) net.Listener {
	daemon, err := net.Listen(network, address)
	require.NoError(t, err)
	go func() {
		for conn, err := daemon.Accept(); err == nil; conn, err = daemon.Accept() {
			_ = conn.Close()
		}
	}()
	return daemon
}
