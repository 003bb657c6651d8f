package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/cmd/mcplc/internal/doctor"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/fixture"
)

// clinic has one configured server, of which a test starts copies without mcplc.
type clinic struct {
	*runSite
	file  string
	words []string
}

func newClinic(t *testing.T, shape fixture.Shape) *clinic {
	t.Parallel()
	c := &clinic{runSite: newRunSite(t), file: filepath.Join(t.TempDir(), "servers.json")}
	command, args := c.tree.Command(shape)
	c.configure(append([]string{command}, args...)...)
	return c
}

func (c *clinic) configure(words ...string) {
	line, err := json.Marshal(words[1:])
	require.NoError(c.t, err)
	c.words = words
	require.NoError(c.t, os.WriteFile(c.file, fmt.Appendf(nil, `{"mcpServers":{"notes":{"command":%q,"args":%s}}}`, words[0], line), 0o600))
}

// ends are the server's and the client's end of a stream.
type ends struct{ server, client *os.File }

func (c *clinic) closing(server, client *os.File) ends {
	c.t.Cleanup(func() { _, _ = server.Close(), client.Close() })
	return ends{server, client}
}

func (c *clinic) pipes() (stdin, stdout ends) {
	r, w, err := os.Pipe()
	require.NoError(c.t, err)
	stdin = c.closing(r, w)
	r, w, err = os.Pipe()
	require.NoError(c.t, err)
	return stdin, c.closing(w, r)
}

// sockets are what a client in Node.js gives its servers.
func (c *clinic) sockets() (stdin, stdout ends) {
	pair := func() ends {
		fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
		require.NoError(c.t, err)
		return c.closing(os.NewFile(uintptr(fds[0]), "server"), os.NewFile(uintptr(fds[1]), "client"))
	}
	return pair(), pair()
}

// serve starts a copy that holds some more files, and waits for one more process to report.
func (c *clinic) serve(stdin, stdout ends, more ...*os.File) int {
	before := len(c.tree.All())
	cmd := exec.Command(c.words[0], c.words[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.ExtraFiles = stdin.server, stdout.server, more
	cmd.Env = []string{} // these tests may themselves run below mcplc
	require.NoError(c.t, cmd.Start())
	c.t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	for _, f := range append(more, stdin.server, stdout.server) {
		require.NoError(c.t, f.Close())
	}
	c.tree.Await(before + 1)
	return cmd.Process.Pid
}

// hangUp waits out the children that other tests have forked, which hold a copy until their exec.
func hangUp(streams ...ends) {
	syscall.ForkLock.Lock()
	defer syscall.ForkLock.Unlock()
	for _, s := range streams {
		_ = s.client.Close() // some have no client
	}
}

func (c *clinic) leak(stdin, stdout ends) int {
	pid := c.serve(stdin, stdout)
	hangUp(stdin, stdout)
	return pid
}

func (c *clinic) look() (r doctor.Report) {
	out, _ := c.command("mcplc", "doctor", "--json", c.file).Output() // the server is unprotected
	require.NoError(c.t, json.Unmarshal(out, &r))
	return r
}

func (c *clinic) endLeaks(answer string, status int, flags ...string) string {
	cmd := c.command("mcplc", append([]string{"doctor", "--end-leaks", c.file}, flags...)...)
	cmd.Stdin = strings.NewReader(answer)
	out, _ := cmd.CombinedOutput()
	require.Equal(c.t, status, cmd.ProcessState.ExitCode(), "%s", out)
	return string(out)
}

func (c *clinic) alive() (pids []int) {
	for _, p := range c.tree.Alive() {
		pids = append(pids, p.PID)
	}
	return pids
}

func (c *clinic) open(path string, flag int) ends {
	f, err := os.OpenFile(path, flag, 0o600)
	require.NoError(c.t, err)
	return c.closing(f, nil)
}

func TestDoctorEndsALeakButNotItsTwinNorAService(t *testing.T) {
	t.Parallel()
	for name, streams := range map[string]func(*clinic) (ends, ends){"pipes": (*clinic).pipes, "sockets": (*clinic).sockets} {
		t.Run(name, func(t *testing.T) {
			c := newClinic(t, fixture.Launcher)
			leaked := c.leak(streams(c))
			child := c.tree.Await(2)[1].PID
			stdin, stdout := streams(c)
			c.serve(stdin, stdout)
			c.tree.Await(4)
			c.serve(c.open(os.DevNull, os.O_RDONLY), c.open(os.DevNull, os.O_WRONLY))
			c.tree.Await(6)
			all := c.alive()

			report := c.look()
			if name == "sockets" && strings.Contains(fmt.Sprint(report.Notes), "cannot be seen from here") {
				t.Skip("this kernel has no sock_diag")
			}
			require.Len(t, report.Leaks, 1, report.Notes)
			assert.Equal(t, leaked, report.Leaks[0].Leader.PID)
			assert.Len(t, report.Leaks[0].Processes, 2)
			assert.NotZero(t, report.Leaks[0].Memory)
			assert.Contains(t, fmt.Sprint(report.Notes), "the memory of 1 running copy")
			assert.Contains(t, c.endLeaks("\n", 1), "nothing was ended")
			assert.Contains(t, c.endLeaks("", 1), "pass --yes")
			require.Equal(t, all, c.alive())
			require.NoDirExists(t, c.dir)

			assert.Contains(t, c.endLeaks("y\n", 0), "ended by SIGTERM")
			assert.Equal(t, all[2:], c.alive())
			assert.NotContains(t, c.alive(), child)
			require.NoError(t, fixture.NewClient(stdin.client, stdout.client).Initialize())
			adopted := c.events(events.Adopted)
			require.Len(t, adopted, 1)
			assert.Equal(t, events.ProofConfirmed, adopted[0].Leader.Proof)
			assert.Contains(t, adopted[0].Reason, "confirmed it at the prompt; the kernel reports")
			assert.Less(t, adopted[0].Seq, c.events(events.KillSent)[0].Seq)
			assert.Len(t, c.events(events.Reaped), 1)
			assert.Empty(t, c.events(events.CooldownStarted))
			story, _ := c.command("mcplc", "explain", "notes").Output()
			assert.Contains(t, string(story), "The proof was a person's word")
		})
	}
}

func TestDoctorLeavesWhatIsInDoubt(t *testing.T) {
	t.Parallel()
	listening := func(network string, address func(*clinic) string) func(*clinic) {
		return func(c *clinic) {
			listener, err := net.Listen(network, address(c))
			require.NoError(c.t, err)
			defer listener.Close()
			socket, err := listener.(interface{ File() (*os.File, error) }).File()
			require.NoError(c.t, err)
			stdin, stdout := c.pipes()
			c.serve(stdin, stdout, socket)
			hangUp(stdin, stdout)
		}
	}
	ownEnd := func(streams func(*clinic) (ends, ends)) func(*clinic) {
		return func(c *clinic) {
			stdin, stdout := streams(c)
			c.serve(stdin, stdout, stdin.client)
			hangUp(stdout)
		}
	}
	for name, test := range map[string]struct {
		start func(*clinic)
		why   string // if it is not plainly in use
	}{
		"stdin is a file": {func(c *clinic) {
			_, stdout := c.pipes()
			c.leak(c.open(c.file, os.O_RDONLY), stdout)
		}, "its stdin is a file"},
		"stdin is a named pipe": {func(c *clinic) {
			require.NoError(c.t, syscall.Mkfifo(c.file+".fifo", 0o600))
			_, stdout := c.pipes()
			c.leak(c.open(c.file+".fifo", os.O_RDONLY|syscall.O_NONBLOCK), stdout)
		}, "a named pipe"},
		"a job that writes to a file": {func(c *clinic) {
			stdin, _ := c.pipes()
			c.leak(stdin, c.open(c.file+".out", os.O_WRONLY|os.O_CREATE))
		}, "its stdout is a file"},
		"its client awaits an answer": {func(c *clinic) {
			stdin, stdout := c.pipes()
			c.serve(stdin, stdout)
			hangUp(stdin)
		}, "still read its stdout"},
		"it holds the other end of its pipe":   {ownEnd((*clinic).pipes), "its own tree holds"},
		"it holds the other end of its socket": {ownEnd((*clinic).sockets), "other end"},
		"it listens on a port":                 {listening("tcp", func(*clinic) string { return "127.0.0.1:0" }), "may serve others"},
		"it listens on a name":                 {listening("unix", func(*clinic) string { return fmt.Sprint("@mcplc-doctor-", os.Getpid()) }), "may serve others"},
		"it has accepted a connection": {func(c *clinic) {
			listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: fmt.Sprint("@mcplc-accepted-", os.Getpid())})
			require.NoError(c.t, err)
			defer listener.Close()
			user, err := net.Dial("unix", listener.Addr().String())
			require.NoError(c.t, err)
			c.t.Cleanup(func() { _ = user.Close() })
			accepted, err := listener.AcceptUnix()
			require.NoError(c.t, err)
			defer accepted.Close()
			socket, err := accepted.File()
			require.NoError(c.t, err)
			stdin, stdout := c.pipes()
			c.serve(stdin, stdout, socket)
			hangUp(stdin, stdout)
		}, "may serve others"},
		"no process shows the other end": {func(c *clinic) {
			stdin, stdout := c.pipes()
			c.serve(stdin, stdout)
			mail, _ := c.sockets()
			require.NoError(c.t, syscall.Sendmsg(int(mail.client.Fd()), []byte{0}, syscall.UnixRights(int(stdin.client.Fd())), nil, 0))
			hangUp(stdin, stdout)
		}, ""},
		"other arguments": {func(c *clinic) {
			c.leak(c.pipes())
			c.configure(append(c.words, "--", "--http")...)
		}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			c := newClinic(t, fixture.Deaf)
			test.start(c)
			out := c.endLeaks("", 0, "--yes")
			assert.Contains(t, out, "No leak to end.")
			assert.Contains(t, out, test.why)
			assert.Len(t, c.alive(), 1)
			assert.NoDirExists(t, c.dir)
		})
	}
}

func TestDoctorLeavesTheLedgersToReap(t *testing.T) {
	c := newClinic(t, fixture.Deaf)
	wrapper := c.start(c.command("mcplc", append([]string{"run", "--no-keeper", "--no-cgroup", "--"}, c.words...)...)).greeted()
	c.await(1, events.Spawned)
	require.NoError(t, wrapper.cmd.Process.Kill())
	_, _ = wrapper.cmd.Process.Wait()

	report := c.look()
	assert.Empty(t, report.Leaks)
	assert.Contains(t, fmt.Sprint(report.Findings), "mcplc reap")
	assert.Equal(t, "No leak to end.\n", c.endLeaks("", 0, "--yes"))
	assert.Contains(t, c.endLeaks("", 0, "--yes", "--dir", t.TempDir()), "it was started below mcplc")
	assert.Len(t, c.alive(), 1)
}

func TestDoctorLooksAgainAfterTheAnswer(t *testing.T) {
	c := newClinic(t, fixture.Deaf)
	revived, doomed := c.leak(c.pipes()), c.leak(c.pipes())
	asking := c.start(c.command("mcplc", "doctor", "--end-leaks", c.file))
	require.True(t, fixture.Eventually(func() bool { return strings.Contains(asking.stderr.String(), "End 2 leaked servers?") }))

	c.open(fmt.Sprintf("/proc/%d/fd/0", revived), os.O_WRONLY)
	unseen := c.leak(c.pipes())
	asking.send("y\n")
	asking.exits(0)
	assert.Equal(t, []int{revived, unseen}, c.alive())
	assert.Contains(t, asking.stderr.String(), "no leak any more")
	out, err := io.ReadAll(asking.stdout)
	require.NoError(t, err)
	assert.True(t, bytes.Contains(out, fmt.Appendf(nil, "ended by SIGTERM  %d ", doomed)), "%s", out)
}

func TestDoctorSparesAMultiplexer(t *testing.T) {
	c := newClinic(t, fixture.Deaf)
	dir := t.TempDir()
	tmux, script := filepath.Join(dir, "tmux"), filepath.Join(dir, "server")
	require.NoError(t, os.Symlink(c.words[0], tmux))
	require.NoError(t, os.WriteFile(script, fmt.Appendf(nil, "'%s' '%s' --own-session --as=child &\nwait\n", tmux, strings.Join(c.words[1:], "' '")), 0o600))
	c.configure("/bin/sh", script)
	c.leak(c.pipes())

	out := c.endLeaks("", 0, "--yes")
	assert.Contains(t, out, fmt.Sprintf("spared: pid %d (tmux)", c.tree.Find(fixture.Child).PID))
	assert.Contains(t, out, "ended by SIGTERM")
	assert.Len(t, c.alive(), 1)
}
