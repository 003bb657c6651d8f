package compat

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/fixture"
	"github.com/mcplc/mcplc/internal/test/fixture/rig"
)

func TestAReleaseFinishesALeakThatDoctorBeganToEnd(t *testing.T) {
	program := release(t)
	t.Parallel()
	home, tree := fixture.LockDir(t), fixture.NewTree(t)
	released := version{t, program, home, filepath.Join(home, "state")}
	current := version{t, rig.CLI(t), home, released.dir}
	command, args := tree.Command(fixture.Stubborn)
	list, err := json.Marshal(args)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(home, "servers.json"), fmt.Appendf(nil, `{"mcpServers":{"old":{"command":%q,"args":%s}}}`, command, list), 0o600))

	server := exec.Command(command, args...)
	server.Env = []string{}
	stdin, err := server.StdinPipe()
	require.NoError(t, err)
	stdout, err := server.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, server.Start())
	t.Cleanup(func() { _, _ = server.Process.Kill(), server.Wait() })
	_, _ = stdin.Close(), stdout.Close()
	leaked := tree.Find(fixture.Leader)

	doctor := current.command("doctor", "--end-leaks", "--yes", "servers.json")
	require.NoError(t, doctor.Start())
	require.True(t, fixture.Eventually(func() bool { return len(leaked.Signals()) > 0 }))
	_, _ = doctor.Process.Kill(), doctor.Wait()

	released.output("reap")
	tree.AwaitGone()
	require.Equal(t, 1, released.count(events.Adopted))
	require.Contains(t, released.output("log", "--json"), "confirmed it with --yes")
	released.output("verify")
	requireNothingLeft(t, released, current)
}
