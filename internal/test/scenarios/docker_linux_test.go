package scenarios

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/fixture"
	"github.com/mcplc/mcplc/internal/test/fixture/owner"
	"github.com/mcplc/mcplc/internal/test/fixture/rig"
	"github.com/mcplc/mcplc/internal/text"
	"github.com/mcplc/mcplc/replay"
)

func boxed(command ...string) engine.Spec {
	return engine.Spec{Name: "boxed", Command: command[0], Args: command[1:]}
}

// withDocker runs a test beside a container that has another instance's label, which
// must be the only one left.
func withDocker(t *testing.T, test func(d *docker, r *rig.Rig)) {
	d := privateDocker(t)
	if d == nil {
		return
	}
	d.ask(dockerRun("bystander", "empty", "-di", "--label=mcplc.instance=another")[1:]...)
	r := rig.New(t)
	test(d, r)
	r.RequireSettled()
	assert.Equal(t, []string{"bystander"}, d.names())
	assert.Equal(t, "true", d.ask("inspect", "--format={{.State.Running}}", "bystander"))
}

func TestDockerRemovesAContainerAfterEachEnding(t *testing.T) {
	withDocker(t, func(d *docker, r *rig.Rig) {
		for how, end := range map[string]func(*owner.Owner, events.InstanceID){
			"a clean stop":   func(o *owner.Owner, id events.InstanceID) { require.NoError(t, o.Stop(id)) },
			"a killed owner": func(o *owner.Owner, _ events.InstanceID) { o.Kill() },
			"a killed client": func(_ *owner.Owner, id events.InstanceID) {
				require.NoError(t, syscall.Kill(r.Await(id, events.Spawned).PID, syscall.SIGKILL))
			},
			"a recovery": func(o *owner.Owner, id events.InstanceID) {
				r.KillWithKeeper(o, id)
				r.Recover()
			},
		} {
			o := r.Owner()
			id := o.MustSpawn(boxed(dockerRun("server", "empty", "-i", "--rm")...)).ID
			require.NoError(t, o.Greet(id), how)
			end(o, id)
			assert.Empty(t, r.Await(id, events.Reaped).Reason, how)
			require.Equal(t, []string{"bystander"}, d.names(), how)
		}
	})
}

func stopsAndRemoves(t *testing.T, r *rig.Rig, command ...string) {
	srv := r.Spawn(r.Open(), boxed(command...))
	r.Greet(srv)
	require.NoError(t, srv.Stop(r.Context()))
	assert.Len(t, r.Await(srv.ID(), events.ContainersRemoved).Containers, 1)
}

func TestDockerBehindALauncher(t *testing.T) {
	withDocker(t, func(_ *docker, r *rig.Rig) {
		run := dockerRun("server", "empty", "-i")
		stopsAndRemoves(t, r, append([]string{"env", "A=b"}, run...)...)
		stopsAndRemoves(t, r, "sh", "-c", "cd / && A=b "+text.Command(run...)+"; exit $?")
	})
}

func TestDockerComposeRun(t *testing.T) {
	withDocker(t, func(_ *docker, r *rig.Rig) {
		if out, err := exec.Command("docker", "compose", "ls").CombinedOutput(); err != nil {
			t.Skipf("Docker Compose 2 is not installed, or not for this engine: %.200s", out)
		}
		command, volumes := stubborn()
		list := func(words []string) []byte {
			data, err := json.Marshal(words)
			require.NoError(t, err)
			return data
		}
		file := filepath.Join(t.TempDir(), "compose.yaml")
		require.NoError(t, os.WriteFile(file, fmt.Appendf(nil, "services: {server: {image: empty, network_mode: none, command: %s, volumes: %s}}", list(command), list(volumes)), 0o600))
		stopsAndRemoves(t, r, "docker", "compose", "-f", file, "run", "-T", "server")
	})
}

func TestDockerInAScriptIsCalledUnknown(t *testing.T) {
	withDocker(t, func(d *docker, r *rig.Rig) {
		script := filepath.Join(t.TempDir(), "server.sh")
		require.NoError(t, os.WriteFile(script, []byte(text.Command(dockerRun("server", "empty", "-i")...)+"\nexit $?\n"), 0o600))
		for _, killOwner := range []bool{false, true} {
			o := r.Owner()
			id := o.MustSpawn(boxed("sh", script)).ID
			require.NoError(t, o.Greet(id))
			if killOwner {
				o.Kill()
			} else {
				require.NoError(t, o.Stop(id))
			}
			assert.Contains(t, r.Await(id, events.Reaped).Reason, "container is unknown")
			x, err := replay.Explain(r.Context(), r.Options.Dir, replay.Query{Subject: string(id)})
			require.NoError(t, err)
			told := strings.Join(x.Accounts[0].Sentences, " ")
			assert.Contains(t, told, "container is unknown")
			assert.NotContains(t, told, "nothing")
			d.ask("rm", "--force", "server")
		}
	})
}

func TestDockerIsStoppedWhileItCreates(t *testing.T) {
	withDocker(t, func(d *docker, r *rig.Rig) {
		d.importImage("heavy", 30_000)
		layers := func() int {
			entries, err := os.ReadDir(dockerData + "/vfs/dir")
			require.NoError(t, err)
			return len(entries)
		}
		before := layers()
		srv := r.Spawn(r.Open(), boxed(dockerRun("server", "heavy", "-i", "--rm")...))
		r.Until("the engine copies the image", func() bool { return layers() > before })
		require.NoError(t, srv.StopWith(r.Context(), engine.StopRequest{Signal: events.SIGTERM}))
		assert.Len(t, r.Log().Of(srv.ID()).Only(events.ContainersRemoved), 1)
		d.ask(dockerRun("server", "empty", "-d")[1:]...) // the name is free
		d.ask("rm", "--force", "server")
	})
}

func TestDockerRefusesTheUser(t *testing.T) {
	withDocker(t, func(_ *docker, r *rig.Rig) {
		const home = "/run/nobody"
		require.NoError(t, os.Mkdir(home, 0o700))
		require.NoError(t, os.Chown(home, fixture.Nobody, fixture.Nobody))
		r.Options.Dir = home + "/state"
		cmd := exec.Command(rig.CLI(t), append([]string{"run", "--"}, dockerRun("server", "empty", "-i")...)...)
		cmd.Dir, cmd.Env = home, append(os.Environ(), "HOME="+home, "MCPLC_DIR="+r.Options.Dir)
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: fixture.Nobody, Gid: fixture.Nobody}}
		out, err := cmd.CombinedOutput()
		require.Error(t, err)
		require.Contains(t, string(out), "permission denied while trying to connect")
		assert.Len(t, r.Log().Only(events.Reaped), 1)
	})
}
