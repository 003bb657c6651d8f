package frames

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"slices"
)

// noiseWindow is how much of a line is looked at to tell noise from a message.
const noiseWindow = 64 << 10

// byteOrderMark is what some runtimes write before their first line.
const byteOrderMark = "\uFEFF"

// rpcMembers are all that a JSON-RPC message has.
var rpcMembers = []string{"jsonrpc", "id", "method", "params", "result", "error"}

// DivertNoise keeps each line of the server's that is no JSON-RPC from the client and the tracker,
// and gives it to divert, a long one in pieces. With a line's first piece comes an excerpt, which
// has nothing of a result in it. DivertNoise must come before the first Read.
func (c *Conn) DivertNoise(divert func(piece []byte, excerpt string)) {
	c.out = &noiseFilter{lines: bufio.NewReaderSize(c.out, noiseWindow), divert: divert}
}

type noiseFilter struct {
	lines  *bufio.Reader
	divert func([]byte, string)
	// midLine is set within a long line, and noise says what that is.
	midLine, noise bool
	unread         []byte
	err            error
}

func (f *noiseFilter) Read(p []byte) (int, error) {
	for len(f.unread) == 0 && f.err == nil {
		f.fill()
	}
	if len(f.unread) == 0 {
		return 0, f.err
	}
	n := copy(p, f.unread)
	f.unread = f.unread[n:]
	return n, nil
}

func (f *noiseFilter) fill() {
	piece, err := f.lines.ReadSlice('\n')
	first, long := !f.midLine, errors.Is(err, bufio.ErrBufferFull)
	f.midLine = long
	if !long {
		f.err = err
	}
	if first {
		if rest, marked := bytes.CutPrefix(piece, []byte(byteOrderMark)); marked {
			f.divert([]byte(byteOrderMark), "a byte order mark")
			piece = rest
		}
		f.noise = !isMessage(piece, !long && !errors.Is(err, io.EOF))
	}
	switch {
	case !f.noise:
		f.unread = piece
	case first && len(piece) > 0:
		var s Scanner
		s.noteStray(piece, true)
		f.divert(piece, s.stray)
	case len(piece) > 0:
		f.divert(piece, "")
	}
}

// isMessage judges a line. One that is not whole is judged by its first member.
func isMessage(line []byte, whole bool) bool {
	if bytes.HasPrefix(line, []byte(`{"jsonrpc"`)) {
		return true
	}
	if !whole {
		start := bytes.TrimLeft(line, " \t\r[{")
		return len(start) < len(line) && slices.ContainsFunc(rpcMembers, func(name string) bool { return bytes.HasPrefix(start, []byte(`"`+name+`"`)) })
	}
	found := false
	new(Scanner).Scan(line, func(Frame) { found = true })
	return found || lacksOnlyVersion(line)
}

// lacksOnlyVersion reports whether a line is a reply with no "jsonrpc", which some clients accept.
func lacksOnlyVersion(line []byte) bool {
	var members map[string]json.RawMessage
	err := json.Unmarshal(line, &members)
	if err != nil || members["id"] == nil || len(members) < 2 {
		return false
	}
	for _, name := range []string{"id", "result", "error"} { // JSON-RPC 1.0 has all three
		delete(members, name)
	}
	return len(members) == 0
}
