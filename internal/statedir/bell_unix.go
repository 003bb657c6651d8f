//go:build unix

package statedir

import (
	"net"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"github.com/mcplc/mcplc/events"
)

// address is abstract on Linux, so that it needs no disk and ends with its process.
func address(dir string, run events.RunID) *net.UnixAddr {
	name := BellPrefix + url.QueryEscape(string(run))
	if runtime.GOOS == "linux" {
		return &net.UnixAddr{Name: "@mcplc-" + name, Net: "unixgram"}
	}
	return &net.UnixAddr{Name: filepath.Join(dir, "locks", name), Net: "unixgram"}
}

type listener struct{ *net.UnixConn }

func listen(dir string, run events.RunID) (listener, error) {
	conn, err := net.ListenUnixgram("unixgram", address(dir, run))
	return listener{conn}, err
}

func (l listener) await() bool {
	_, err := l.Read(make([]byte, 1))
	return err == nil
}

func (l listener) interrupt() { _ = l.Close() } // nothing was written

func (l listener) close() {
	if runtime.GOOS != "linux" {
		_ = os.Remove(l.LocalAddr().String()) // a later reap tries again
	}
}

// RingBell wakes the run's owner, and reports whether it listens.
func RingBell(dir string, run events.RunID) bool {
	conn, err := net.DialUnix("unixgram", nil, address(dir, run))
	if err != nil {
		return false
	}
	defer conn.Close()
	// The write waits only if rings are unheard, and then one more adds nothing.
	_ = conn.SetWriteDeadline(time.Now().Add(100 * time.Millisecond))
	_, _ = conn.Write([]byte{0})
	return true
}
