//go:build linux || darwin

package main

import (
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/fixture"
)

// What a host starts for a person, beside its server.
const (
	nohupRole      fixture.Role = "nohup"
	pipelineRole   fixture.Role = "pipeline"
	sessionRole    fixture.Role = "session"
	itsServerRole  fixture.Role = "server-of-session"
	fromShellsRole fixture.Role = "from-a-shell"
)

var personsRoles = []fixture.Role{nohupRole, pipelineRole, sessionRole, itsServerRole, fromShellsRole}

func init() {
	programs["idler"] = playIdler
	hostOrders["detach"] = func() {
		shell := func(script string) *exec.Cmd { return exec.Command("sh", "-c", script, os.Args[1]) }
		fixture.Must(shell(`nohup idler "$0" nohup >/dev/null 2>&1 &`).Run())
		fixture.Must(shell(`idler "$0" pipeline | cat >/dev/null &`).Run())
		session := exec.Command("idler", os.Args[1], string(sessionRole))
		session.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
		fixture.Must(session.Start())
		// As Claude Code runs a command: it reads a pipe, and writes to a file.
		command := shell(`idler "$0" from-a-shell & read line`)
		stdin, err := command.StdinPipe()
		fixture.Must(err)
		fixture.Must(command.Start())
		hostOrders["end the shell"] = func() {
			fmt.Fprintln(stdin)
			fixture.Must(command.Wait())
		}
	}
	// A server answers on a pipe too. Once it has ended, nothing ties its helper to it.
	hostOrders["start a server"] = func() {
		server := exec.Command("sh", "-c", `idler "$0" helper >/dev/null & read line`, os.Args[1])
		stdin, err := server.StdinPipe()
		fixture.Must(err)
		_, err = server.StdoutPipe()
		fixture.Must(err)
		fixture.Must(server.Start())
		hostOrders["end the server"] = func() {
			fmt.Fprintln(stdin)
			fixture.Must(server.Wait())
		}
	}
	hostOrders["obey"] = func() {
		caught := make(chan os.Signal, 1)
		signal.Notify(caught, syscall.SIGINT, syscall.SIGTERM)
		go func() {
			<-caught
			fixture.Exit(0)
		}()
	}
}

// playIdler reports to a directory under a role, and stays. A session has a server of its own.
func playIdler() {
	fixture.SelfDestruct()
	if fixture.Role(os.Args[2]) == sessionRole {
		server := exec.Command("idler", os.Args[1], string(itsServerRole))
		stdin, err := server.StdinPipe()
		fixture.Must(err)
		defer stdin.Close()
		_, err = server.StdoutPipe()
		fixture.Must(err)
		fixture.Must(server.Start())
	}
	fixture.Join(os.Args[1], fixture.Role(os.Args[2]))
	time.Sleep(time.Hour)
}

// detaching runs a host on a terminal, with a server of that shape and the helper of one that has ended. It
// returns once the host has started a process in each of personsRoles, and guard has seen them.
func (s *runSite) detaching(flags []string, shape fixture.Shape) *guarded {
	g := s.terminal("GUARD", s.guardWords(flags, s.server(shape)...)).expect("up\r\n")
	g.order("detach")
	g.order("start a server")
	require.True(s.t, fixture.Eventually(func() bool {
		alive, seen := s.tree.Alive(), s.events(events.DescendantsSeen)
		return len(alive) == 2+shape.Size()+len(personsRoles) && !slices.ContainsFunc(alive, func(p fixture.Process) bool {
			return !slices.ContainsFunc(seen, func(e events.Event) bool {
				return slices.ContainsFunc(e.Processes, func(listed events.Process) bool { return listed.PID == p.PID })
			})
		})
	}))
	g.order("end the shell")
	g.order("end the server")
	return g
}

func (s *runSite) aliveRoles() (roles []fixture.Role) {
	for _, p := range s.tree.Alive() {
		roles = append(roles, p.Role)
	}
	return roles
}

func TestGuardLeavesWhatAHostDetachedWhenItIsQuit(t *testing.T) {
	t.Parallel()
	for shape, keys := range map[fixture.Shape]string{fixture.Stubborn: "exit 0\n", fixture.Setsid: "\x03"} {
		t.Run(string(shape), func(t *testing.T) {
			t.Parallel()
			s := newRunSite(t)
			g := s.detaching(nil, shape)
			g.order("obey")
			g.send(keys)
			g.expect("left running what gateway had detached: ").status(0)
			assert.ElementsMatch(t, personsRoles, s.aliveRoles())
			assert.Equal(t, 1, strings.Count(g.screen.String(), "had detached"), &g.screen)
			assert.Regexp(t, `idler\[\d+ .* and 1 more\]`, g.screen.String())
			left := s.events(events.Reaped)[0].Processes
			require.Len(t, left, len(personsRoles)+1, "with the pipeline's cat")
			assert.Equal(t, events.SparedDetached, left[0].Spared)
			s.output("reap")
			assert.ElementsMatch(t, personsRoles, s.aliveRoles())
		})
	}
}

func TestGuardEndsAndNamesWhatAHostDetachedOtherwise(t *testing.T) {
	t.Parallel()
	quit := func(_ *runSite, g *guarded) { g.send("exit 0\n") }
	for name, c := range map[string]struct {
		flags []string
		end   func(*runSite, *guarded)
	}{
		"crash":            {nil, func(_ *runSite, g *guarded) { g.send("exit 1\n") }},
		"restart":          {[]string{"--restart"}, quit},
		"no default spare": {[]string{"--no-default-spare"}, quit},
		"stop":             {nil, func(s *runSite, _ *guarded) { s.output("stop", "gateway") }},
		"SIGTERM":          {nil, func(s *runSite, _ *guarded) { require.NoError(s.t, syscall.Kill(s.guardPID(), syscall.SIGTERM)) }},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newRunSite(t)
			g := s.detaching(c.flags, fixture.Stubborn)
			g.order("obey")
			c.end(s, g)
			g.expect("ended what gateway had detached: ").expect("prompt> ")
			assert.Empty(t, s.tree.Alive())
			assert.NotRegexp(t, fmt.Sprintf(`had detached: .*\b%d\b`, s.tree.Find(fixture.Leader).PID), g.screen.String())
		})
	}
}

func TestGuardWithoutATerminalEndsWhatAHostDetached(t *testing.T) {
	t.Parallel()
	s := newRunSite(t)
	cmd := s.command("mcplc", s.guardWords(nil)...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // as a service has one
	g := s.startGuard(cmd).expect("up")
	g.order("detach")
	require.True(t, fixture.Eventually(func() bool { return len(s.tree.Alive()) == 1+len(personsRoles) }))
	g.send("exit 0\n")
	g.exits(0)
	assert.Empty(t, s.tree.Alive())
	assert.Contains(t, g.stderr.String(), "ended what gateway had detached: ")
}
