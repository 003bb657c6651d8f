//go:build unix

package scenarios

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/fixture"
	"github.com/mcplc/mcplc/internal/test/fixture/rig"
)

// opens returns a polite server that starts a program as a tool would, in its own
// group. The program is the fixture under another name, and has one child.
func opens(t *testing.T, r *rig.Rig, program string, args ...string) (spec engine.Spec, server, opened *fixture.Tree) {
	t.Helper()
	spec, server = r.Spec(fixture.Grandchild)
	helper, opened := r.Spec(fixture.Launcher)
	path := filepath.Join(t.TempDir(), program)
	if os.Link(helper.Command, path) != nil {
		fixture.CopyExecutable(t, filepath.Dir(path), program)
	}
	words := slices.Concat([]string{path}, helper.Args, []string{"--"}, args)
	return inShell(`'`+strings.Join(words, `' '`)+`' >/dev/null 2>&1 & exec "$@"`, spec), server, opened
}

func TestWhatIsSpared(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		program   string
		args      []string
		spare     []string
		noDefault bool
		why       events.Sparing
	}{
		"a browser for a login":   {program: "chromium", args: []string{"https://example.com/login"}, why: events.SparedBrowser},
		"firefox":                 {program: "firefox", why: events.SparedBrowser},
		"a headless browser":      {program: "chromium", args: []string{"--headless=new"}},
		"headless firefox":        {program: "firefox", args: []string{"-headless"}},
		"a driven browser":        {program: "chrome", args: []string{"--remote-debugging-pipe"}},
		"an ssh agent":            {program: "ssh-agent", why: events.SparedAgent},
		"a gpg agent":             {program: "gpg-agent", args: []string{"--daemon"}, why: events.SparedAgent},
		"an ssh command":          {program: "ssh", args: []string{"host", "serve"}},
		"a build daemon":          {program: "gradled"},
		"a build daemon by glob":  {program: "gradled", spare: []string{"gradle*"}, why: events.SparedGlob},
		"a browser, defaults off": {program: "chromium", noDefault: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t)
			spec, server, opened := opens(t, r, c.program, c.args...)
			spec.Spare, spec.NoDefaultSpare = c.spare, c.noDefault
			srv := r.Spawn(r.Open(), spec)
			r.Greet(srv)
			opened.Await(2)

			require.NoError(t, srv.Stop(r.Context()))

			assert.Empty(t, server.Alive())
			reaped := r.Await(srv.ID(), events.Reaped)
			if c.why == "" {
				assert.Empty(t, opened.Alive())
				assert.Empty(t, reaped.Processes)
				return
			}
			assert.Len(t, opened.Alive(), 2)
			reasons := map[int]events.Sparing{}
			for _, p := range reaped.Processes {
				reasons[p.PID] = p.Spared
			}
			assert.Equal(t, c.why, reasons[opened.Find(fixture.Leader).PID])
			assert.NotEmpty(t, reasons[opened.Find(fixture.Child).PID])
		})
	}
}

// Whoever cleans up, the keeper from memory or a later run from the log, knows what to spare.
func TestSparingOutlivesTheOwner(t *testing.T) {
	t.Parallel()
	withAndWithoutKeeper(t, func(t *testing.T, r *rig.Rig) {
		o := r.Owner()
		var servers, spared []*fixture.Tree
		for _, program := range []string{"chromium", "gradled"} {
			spec, server, opened := opens(t, r, program)
			spec.Spare = []string{"gradle*"}
			require.NoError(t, o.Greet(o.MustSpawn(spec).ID))
			opened.Await(2)
			servers, spared = append(servers, server), append(spared, opened)
		}
		o.Kill()
		r.Recover()
		for i := range servers {
			assert.Empty(t, servers[i].Alive())
			assert.Len(t, spared[i].Alive(), 2)
		}
		r.RequireSettled()
	})
}

func TestAServerIsNotSparedForItsOwnName(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	spec, tree := r.Spec(fixture.Stubborn)
	spec.Spare = []string{"*"}
	srv := r.Spawn(r.Open(), spec)
	r.Greet(srv)
	require.NoError(t, srv.Stop(r.Context()))
	assert.Empty(t, tree.Alive())
}

func TestARealTmuxServerIsSparedWithItsSession(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("tmux"); err != nil {
		t.Skip("tmux is not installed")
	}
	r := rig.New(t)
	spec, server := r.Spec(fixture.Grandchild)
	// The tmux server exits with its only pane, which the tree's clean-up kills.
	pane, session := r.Spec(fixture.Stubborn)
	words := strings.Join(append([]string{pane.Command}, pane.Args...), `' '`)
	spec = inShell(`tmux -f /dev/null -S socket new-session -d '`+words+`' </dev/null && exec "$@"`, spec)
	spec.Dir = t.TempDir()
	srv := r.Spawn(r.Open(), spec)
	r.Greet(srv)
	session.Await(1)

	require.NoError(t, srv.Stop(r.Context()))

	assert.Empty(t, server.Alive())
	r.AssertUntouched(session.All()...)
	assert.True(t, slices.ContainsFunc(r.Await(srv.ID(), events.Reaped).Processes, func(p events.Process) bool {
		return p.Spared == events.SparedMultiplexer
	}))
}

func TestAScriptIsSparedByItsOwnName(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	spec, server := r.Spec(fixture.Polite)
	daemon, opened := r.Spec(fixture.Deaf)
	script := filepath.Join(t.TempDir(), "a-shared-build-daemon")
	require.NoError(t, os.WriteFile(script, []byte("'"+daemon.Command+"' '"+strings.Join(daemon.Args, "' '")+"'; exit\n"), 0o600))
	spec = inShell(`sh '`+script+`' >/dev/null 2>&1 & exec "$@"`, spec)
	spec.Spare = []string{"*-build-daemon"}
	srv := r.Spawn(r.Open(), spec)
	r.Greet(srv)
	opened.Await(1)

	require.NoError(t, srv.Stop(r.Context()))
	assert.Empty(t, server.Alive())
	assert.Len(t, opened.Alive(), 1)
}
