package statedir

import (
	"net"
	"net/url"
	"time"

	"github.com/mcplc/mcplc/events"
)

// address is abstract, so that it needs no disk and ends with its process.
func address(run events.RunID) *net.UnixAddr {
	return &net.UnixAddr{Name: "@mcplc-bell-" + url.QueryEscape(string(run)), Net: "unixgram"}
}

type listener struct{ *net.UnixConn }

func listen(_ string, run events.RunID) (listener, error) {
	conn, err := net.ListenUnixgram("unixgram", address(run))
	return listener{conn}, err
}

func (l listener) await() bool {
	_, err := l.Read(make([]byte, 1))
	return err == nil
}

func (l listener) interrupt() { _ = l.Close() } // nothing was written
func (listener) close()       {}

// RingBell wakes the run's owner, and reports whether it listens.
func RingBell(_ string, run events.RunID) bool {
	conn, err := net.DialUnix("unixgram", nil, address(run))
	if err != nil {
		return false
	}
	defer conn.Close()
	// The write waits only if rings are unheard, and then one more adds nothing.
	_ = conn.SetWriteDeadline(time.Now().Add(100 * time.Millisecond))
	_, _ = conn.Write([]byte{0})
	return true
}
