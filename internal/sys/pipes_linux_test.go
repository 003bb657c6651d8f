package sys

import (
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func attendedPipe(t *testing.T) (Pipe, *os.File) {
	r, w, err := os.Pipe()
	require.NoError(t, err)
	end := makeBlocking(r)
	t.Cleanup(func() { _, _ = end.Close(), w.Close() })
	return end, w
}

// blockedRead returns the outcome of a read, once its thread sleeps in the kernel.
func blockedRead(t *testing.T, end Pipe) <-chan error {
	outcome := make(chan error, 1)
	go func() {
		_, err := end.Read(make([]byte, 1))
		outcome <- err
	}()
	require.Eventually(t, func() bool {
		stat, _ := os.ReadFile(fmt.Sprintf("/proc/self/task/%d/stat", end.(*blocking).reader.Load()))
		return strings.Contains(string(stat), ") S ")
	}, time.Minute, time.Millisecond)
	return outcome
}

func TestABlockedReadIsCalledOff(t *testing.T) {
	end, _ := attendedPipe(t)
	outcome := blockedRead(t, end)
	end.Interrupt()
	require.ErrorIs(t, <-outcome, os.ErrDeadlineExceeded)
	_, err := end.Read(make([]byte, 1))
	require.ErrorIs(t, err, os.ErrDeadlineExceeded)

	end, _ = attendedPipe(t)
	outcome = blockedRead(t, end)
	require.NoError(t, end.Close())
	require.Error(t, <-outcome)
}

func TestAnInterruptIsNeverMissed(t *testing.T) {
	for range 200 {
		end, w := attendedPipe(t)
		go end.Interrupt()
		_, err := end.Read(make([]byte, 1))
		require.ErrorIs(t, err, os.ErrDeadlineExceeded)
		require.NoError(t, end.Close())
		require.NoError(t, w.Close())
	}
}

func TestAnAttendedPipeIsReadToItsEnd(t *testing.T) {
	end, w := attendedPipe(t)
	sent := strings.Repeat("0123456789", WidePipe)
	go func() {
		_, _ = w.WriteString(sent) // the reader compares
		_ = w.Close()
	}()
	got, err := io.ReadAll(end)
	require.NoError(t, err)
	require.True(t, sent == string(got))
}

func TestOnlyABusyPipeIsWidened(t *testing.T) {
	widened.Store(0)
	r, w, err := os.Pipe()
	require.NoError(t, err)
	defer r.Close()
	defer w.Close()
	go func() { _, _ = io.Copy(io.Discard, r) }()
	fcntl := func(command, arg int) (size int) {
		require.NoError(t, control(w, func(fd int) { size, _ = unix.FcntlInt(uintptr(fd), command, arg) }))
		return size
	}
	holds := func(written int) int {
		_, err := WrapPipe(w).Write(make([]byte, written))
		require.NoError(t, err)
		return fcntl(unix.F_GETPIPE_SZ, 0)
	}
	if holds(0) != NarrowPipe {
		t.Skip("pipes begin with another size here")
	}
	require.Equal(t, NarrowPipe, holds(widenAfter-1))
	require.Equal(t, WidePipe, holds(widenAfter))
	require.Equal(t, 2*WidePipe, fcntl(unix.F_SETPIPE_SZ, 2*WidePipe))
	require.Equal(t, 2*WidePipe, holds(widenAfter), "a wider one is left as it is")
}
