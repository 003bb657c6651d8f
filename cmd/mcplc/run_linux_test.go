package main

import (
	"bufio"
	"bytes"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/ptr"
	"github.com/mcplc/mcplc/internal/test/fixture"
)

func init() { programs["run-first-process"], programs["run-client"] = becomeFirstProcess, playClient }

// playClient is the only holder of a wrapper's stdin.
func playClient() {
	fixture.SelfDestruct()
	cmd := exec.Command("mcplc", os.Args[1:]...)
	stdin, err := cmd.StdinPipe()
	fixture.Must(err)
	stdout, err := cmd.StdoutPipe()
	fixture.Must(err)
	fixture.Must(cmd.Start())
	fixture.Must(fixture.NewClient(stdin, stdout).Initialize())
	fixture.Must(cmd.Wait())
}

// becomeFirstProcess finishes setting up a container and execs mcplc as its pid 1.
func becomeFirstProcess() {
	if os.Getpid() != 1 {
		fixture.Exit(fixture.StatusBroken)
	}
	fixture.Must(syscall.Mount("", "/", "", syscall.MS_REC|syscall.MS_PRIVATE, ""))
	fixture.Must(syscall.Mount("proc", "/proc", "proc", syscall.MS_NOSUID|syscall.MS_NODEV|syscall.MS_NOEXEC, ""))
	mcplc, err := exec.LookPath("mcplc")
	fixture.Must(err)
	fixture.Must(syscall.Exec(mcplc, append([]string{"mcplc"}, os.Args[1:]...), os.Environ()))
}

func TestRunAsAContainersFirstProcess(t *testing.T) {
	t.Parallel()
	if err := fixture.Contained("/bin/sh", "-c", ":").Run(); err != nil {
		t.Skip("cannot make a PID namespace here:", err)
	}
	// An orphan stays in /proc until pid 1 collects it.
	const server = `trap 'exit 9' TERM; orphan=$(true & echo $!); while [ -e /proc/$orphan ]; do sleep 0.01; done
		echo collected; while :; do sleep 0.01; done`
	s := newRunSite(t)
	cmd := s.command("run-first-process", "run", "--no-keeper", "--no-cgroup", "--grace=1m", "sh", "-c", server)
	cmd.SysProcAttr = fixture.Contained("").SysProcAttr
	w := s.start(cmd)
	line, err := bufio.NewReader(w.stdout).ReadString('\n')
	require.NoError(t, err, &w.stderr)
	assert.Equal(t, "collected\n", line)

	w.signal(syscall.SIGTERM)
	w.exits(9)
	assert.Equal(t, events.CauseClientClosed, s.events(events.StopRequested)[0].Cause)
	assert.Equal(t, ptr.To(9), s.events(events.Exited)[0].ExitCode)
}

func TestRunLooksPastALauncherForItsClient(t *testing.T) {
	t.Parallel()
	s := newRunSite(t)
	w := s.start(s.shell(`exec 3<&0 </dev/null; (exec env sh -c '"$@"; exit' launcher "$@" <&3); exit`)).greeted()
	assert.Equal(t, "sh", s.events(events.RunStarted)[0].Client)
	w.signal(syscall.SIGKILL)
	s.await(1, events.RunEnded)
	assert.Equal(t, events.CauseClientDied, s.events(events.StopRequested)[0].Cause)
	assert.Empty(t, s.tree.Alive())
	_ = w.cmd.Wait()
}

func TestRunTellsTheClientsDeathFromAHangUp(t *testing.T) {
	t.Parallel()
	s := newRunSite(t)
	w := s.start(s.command("run-client", s.words(nil, fixture.Deaf)...))
	s.tree.Await(1)
	s.await(1, events.Ready)
	w.signal(syscall.SIGKILL)
	s.await(1, events.RunEnded)
	assert.Equal(t, events.CauseClientDied, s.events(events.StopRequested)[0].Cause)
	assert.Equal(t, "run-client", s.events(events.RunStarted)[0].Client)
	_ = w.cmd.Wait()
}

func TestRunOutlivesALauncherWhileTheClientTalks(t *testing.T) {
	t.Parallel()
	s := newRunSite(t)
	cmd := s.shell(`exec 3<&0; "$@" <&3 & wait`)
	cmd.Stderr = os.Stderr
	w := s.start(cmd).greeted()
	w.signal(syscall.SIGKILL)
	_ = cmd.Wait()
	for since := time.Now(); time.Since(since) < 2500*time.Millisecond; time.Sleep(10 * time.Millisecond) {
		require.Equal(t, "still here", w.echo("still here"))
	}
	w.hangUp()
	s.await(1, events.RunEnded)
	assert.Equal(t, events.CauseClientClosed, s.events(events.StopRequested)[0].Cause)
	assert.Equal(t, filepath.Base(os.Args[0]), s.events(events.RunStarted)[0].Client)
}

func peakMemory(t *testing.T, pid int) (bytes int) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	require.NoError(t, err)
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	_, err = fmt.Sscan(peak, &bytes)
	require.NoError(t, err)
	return bytes << 10
}

func TestRunCarriesAHugeMessageInConstantMemory(t *testing.T) {
	t.Parallel()
	for _, flag := range []string{"--restart=false", "--restart"} {
		t.Run(flag, func(t *testing.T) {
			t.Parallel()
			s := newRunSite(t)
			w := s.start(s.command("mcplc", "run", flag, "cat"))
			echo := func(mebibytes int) {
				text := append(bytes.Repeat([]byte("x"), 1<<20-2), `\"`...)
				parts := [][]byte{[]byte(`{"jsonrpc":"2.0","method":"note","params":{"text":"`)}
				for range mebibytes {
					parts = append(parts, text)
				}
				parts = append(parts, []byte("\"}}\n"))
				want, got, size := crc32.NewIEEE(), crc32.NewIEEE(), 0
				for _, part := range parts {
					want.Write(part)
					size += len(part)
				}
				go func() {
					for _, part := range parts {
						_, _ = w.stdin.Write(part)
					}
				}()
				_, err := io.CopyN(got, w.stdout, int64(size))
				require.NoError(t, err)
				require.Equal(t, want.Sum32(), got.Sum32())
			}
			echo(3)
			before := peakMemory(t, w.cmd.Process.Pid)
			echo(100)
			limit := 16 << 20
			if build, _ := debug.ReadBuildInfo(); slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
				limit *= 3 // the detector shadows every page of garbage several times over
			}
			assert.Less(t, peakMemory(t, w.cmd.Process.Pid)-before, limit)
			w.hangUp().exits(0)
		})
	}
}

func TestRunEndsThoughASparedProcessHoldsTheServersStdout(t *testing.T) {
	t.Parallel()
	s := newRunSite(t)
	command, args := s.tree.Command(fixture.Deaf)
	script := `"$@" </dev/null 2>/dev/null & read line; echo bye`
	w := s.start(s.command("mcplc", append([]string{"run", "--no-cgroup", "--spare", filepath.Base(command), "--", "sh", "-c", script, "sh", command}, args...)...))
	s.tree.Await(1)
	w.send("\n")
	w.exits(0)
	output, err := io.ReadAll(w.stdout)
	require.NoError(t, err)
	assert.Equal(t, "bye\n", string(output))
	assert.Len(t, s.tree.Alive(), 1)
}
