package store_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/logtest"
	"github.com/mcplc/mcplc/store"
)

// strace returns the words that run a command with a fault injected into some calls.
func strace(t *testing.T, calls, fault string) []string {
	words := []string{"strace", "-f", "-qq", "-o", os.DevNull, "-e", "trace=" + calls, "-e", "inject=" + calls + ":" + fault}
	if err := exec.Command(words[0], append(words[1:], "true")...).Run(); err != nil {
		t.Skipf("strace cannot inject faults here: %v", err)
	}
	return words
}

func TestPostsLandOnceThoughTheDiskFails(t *testing.T) {
	t.Parallel()
	// Of a commit's two syncs, a failure of the second comes after it is written.
	for _, fault := range []struct{ call, when string }{
		{"fdatasync", "1+5"}, {"fdatasync", "2+5"}, {"fsync", "1"}, {"pwrite64", "4+13"},
	} {
		t.Run(fault.call+fault.when, func(t *testing.T) {
			dir := stateDir(t)
			out, err := child(t, "post", dir, 8, strace(t, fault.call, "error=EIO:when="+fault.when)...).Output()
			require.NoError(t, err)
			require.Contains(t, string(out), "input/output error")
			require.Equal(t, strings.Fields("0 1 2 3 4 5 6 7"), reasons(logtest.Events(t, dir)))
		})
	}
}

// killAtEach kills a writer at its first call of a kind, then a new one at its second,
// and so on until one gets through. It returns how many it killed.
func killAtEach(t *testing.T, calls string, batches int, prepare func(dir string)) (killed int) {
	for ; ; killed++ {
		dir := stateDir(t)
		prepare(dir)
		out, err := child(t, "fill", dir, batches, strace(t, calls, fmt.Sprint("signal=KILL:when=", killed+1))...).Output()
		if err == nil {
			return killed
		}
		require.ErrorContains(t, err, "killed")

		l := open(t, dir, store.Options{History: smallHistory})
		l.write(t, note("after"))
		require.Equal(t, []events.InstanceID{"live"}, active(l.view(t)))
		for _, acknowledged := range strings.Fields(string(out)) {
			seq, err := strconv.ParseUint(acknowledged, 10, 64)
			require.NoError(t, err)
			require.Greater(t, l.view(t).Seq, seq)
		}
		require.NoError(t, l.Close())
		require.NotContains(t, kinds(logtest.Events(t, dir)), events.Lost)
		require.LessOrEqual(t, size(t, dir), int64(smallHistory))
	}
}

func TestAWriterMayBeKilledAtEveryStepOfARotation(t *testing.T) {
	t.Parallel()
	full := stateDir(t)
	l := open(t, full, store.Options{History: smallHistory})
	l.write(t, spawn("live"))
	for range 8 {
		rotate(t, l, full)
	}
	l.write(t, filler()...)
	prepare := func(dir string) { require.NoError(t, os.CopyFS(dir, os.DirFS(full))) }
	require.Equal(t, 3, killAtEach(t, "/^rename", 3, prepare))
	require.GreaterOrEqual(t, killAtEach(t, "/^unlink", 3, prepare), 2)
	require.GreaterOrEqual(t, killAtEach(t, "fdatasync", 3, prepare), 4)
}

func TestAWriterMayBeKilledAtEveryStepOfARepair(t *testing.T) {
	t.Parallel()
	require.Equal(t, 3, killAtEach(t, "/^rename", 1, func(dir string) {
		logtest.Write(t, dir, spawn("live"))
		overwrite(t, current(dir), 0, make([]byte, pageSize))
	}))
}

func TestAFullDiskRefusesUpdatesAndDelaysPosts(t *testing.T) {
	const mounted = "MCPLC_TEST_MOUNT"
	if os.Getenv(mounted) == "" { // go on in a mount namespace, which takes its mounts with it
		t.Parallel()
		self, err := os.Executable()
		require.NoError(t, err)
		cmd := exec.Command("unshare", "--mount", "--map-root-user", "sh", "-c",
			`mount -t tmpfs -o size=512k tmpfs "$0" && echo mounted && exec "$@"`, t.TempDir(), self, "-test.run=^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), mounted+"="+cmd.Args[6], "GORACE=atexit_sleep_ms=0")
		out, err := cmd.CombinedOutput()
		if !strings.HasPrefix(string(out), "mounted") {
			t.Skipf("cannot mount a small file system here: %v: %s", err, out)
		}
		require.NoError(t, err, "%s", out)
		return
	}
	dir, ballast := filepath.Join(os.Getenv(mounted), "state"), filepath.Join(os.Getenv(mounted), "ballast")
	require.NoError(t, os.Mkdir(dir, 0o700))
	l := open(t, dir, store.Options{})
	var want []string
	for _, round := range []string{"before there is a file", "with a file"} {
		require.ErrorIs(t, os.WriteFile(ballast, make([]byte, 1<<20), 0o600), syscall.ENOSPC)
		big := note(strings.Repeat(round, 2000))
		require.ErrorContains(t, l.Update(t.Context(), updating(spawn("refused"), big)), "no space left on device; free some space")
		require.ErrorIs(t, <-l.Post(emitting(big)), syscall.ENOSPC)
		require.Empty(t, l.view(t).Active)
		require.ElementsMatch(t, want, reasons(logtest.Events(t, dir)))

		require.NoError(t, os.Remove(ballast))
		awaitReason(t, dir, big.Reason)
		l.write(t)
		want = append(want, big.Reason)
	}
	require.Equal(t, want, reasons(logtest.Events(t, dir)))
	logtest.Verify(t, dir)
}
