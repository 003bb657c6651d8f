package container

import (
	"errors"
	"io/fs"
	"net"
	"os"
	"strings"
	"time"
)

// noSocket is recorded as a variable, and names the engine's socket if it could not be
// opened when the command started.
const noSocket = "MCPLC_NO_SOCKET"

// dialLimit is what an engine on another host may add to a start.
const dialLimit = 250 * time.Millisecond

// unreachable returns the socket of an engine's URL if a connection to it is refused, or
// "" if it is accepted, is slow, or cannot be tried from here.
func unreachable(url string) (socket string) {
	scheme, socket, _ := strings.Cut(url, "://")
	var err error
	switch scheme {
	case "unix", "tcp":
		var conn net.Conn
		conn, err = net.DialTimeout(scheme, socket, dialLimit)
		if err == nil {
			_ = conn.Close() // nothing was written
		}
	case "npipe":
		_, err = os.Stat(socket)
		if !errors.Is(err, fs.ErrNotExist) {
			return ""
		}
	}
	// A full queue counts as a timeout, and a bad address is the client's to judge.
	var failure *net.OpError
	failed := errors.As(err, &failure)
	if err == nil || errors.As(err, new(*net.AddrError)) || failed && (failure.Timeout() || failure.Temporary()) {
		return ""
	}
	return socket
}

// neverReached reports whether a request failed for want of a socket that could not be
// opened at the start either, so that no container was made. An engine that went away
// in between may have made one, and so may one that has come since.
func (c client) neverReached(failure error) bool {
	socket := getenv(c.env, noSocket)
	var refusal *refusal
	if socket == "" || !errors.As(failure, &refusal) || !strings.Contains(refusal.stderr, socket) {
		return false
	}
	switch {
	case strings.HasPrefix(socket, "//./pipe/"):
		return unreachable("npipe://"+socket) != ""
	case strings.ContainsAny(socket, `/\`):
		return unreachable("unix://"+socket) != ""
	}
	return unreachable("tcp://"+socket) != ""
}
