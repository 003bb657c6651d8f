//go:build unix && !linux

package statedir

import (
	"errors"
	"net/url"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/mcplc/mcplc/events"
)

// Here a bell is a FIFO. The path of a socket may have only 103 bytes on macOS.

func fifoPath(dir string, run events.RunID) string {
	return filepath.Join(dir, "locks", BellPrefix+url.QueryEscape(string(run)))
}

type listener struct {
	// fifo is open for writing too, so that it does not end when a ringer closes it.
	fifo *os.File
	path string
}

// listen gives the FIFO its name once it is open, since one that nobody reads is tidied away.
func listen(dir string, run events.RunID) (listener, error) {
	path := fifoPath(dir, run)
	unnamed := filepath.Join(filepath.Dir(path), "new-"+filepath.Base(path))
	if err := unix.Mkfifo(unnamed, 0o600); err != nil {
		return listener{}, &os.PathError{Op: "mkfifo", Path: unnamed, Err: err}
	}
	fifo, err := os.OpenFile(unnamed, os.O_RDWR, 0)
	if err != nil {
		return listener{}, errors.Join(err, os.Remove(unnamed))
	}
	if err := os.Rename(unnamed, path); err != nil {
		return listener{}, errors.Join(err, fifo.Close(), os.Remove(unnamed))
	}
	return listener{fifo, path}, nil
}

func (l listener) await() bool {
	_, err := l.fifo.Read(make([]byte, 512)) // rings that wait count as one
	return err == nil
}

// interrupt writes, because on macOS closing a FIFO does not end a read of it.
func (l listener) interrupt() { _, _ = l.fifo.Write([]byte{0}) } // it has a reader

func (l listener) close() {
	_ = os.Remove(l.path) // a later reap tries again
	_ = l.fifo.Close()    // nothing is buffered
}

// RingBell wakes the run's owner, and reports whether it listens.
func RingBell(dir string, run events.RunID) bool {
	fd, err := unix.Open(fifoPath(dir, run), unix.O_WRONLY|unix.O_NONBLOCK|unix.O_CLOEXEC|unix.O_NOFOLLOW, 0)
	if err != nil {
		return false // as when it has no reader
	}
	defer unix.Close(fd)
	_, _ = unix.Write(fd, []byte{0}) // if it is full of unheard rings, one more adds nothing
	return true
}
