package conn

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"runtime"
	"slices"
	"time"

	"github.com/mcplc/mcplc/internal/frames"
	"github.com/mcplc/mcplc/internal/sys"
)

// maxLine is the longest line that is held until it is whole. Longer ones pass in pieces.
const maxLine = 1 << 20

// piece is a line, or a part of a long one. It is valid until the next is read.
type piece struct {
	data        []byte
	frames      []frames.Frame // the messages that end in it
	first, last bool
	torn        bool      // the stream ended in the middle of a message
	queued      time.Time // zero unless it has waited for a server
	waits       []func()  // each ends the record of a call's wait in the queue
}

func (p piece) clone() piece {
	p.data, p.frames = bytes.Clone(p.data), slices.Clone(p.frames)
	return p
}

// only returns the message that is all of the line, if there is such a one.
func (p piece) only() (f frames.Frame, ok bool) {
	if !p.first || !p.last || len(p.frames) != 1 {
		return f, false
	}
	return p.frames[0], true
}

// readPieces visits what r holds, until it ends.
func readPieces(r io.Reader, visit func(piece)) {
	lines := bufio.NewReaderSize(r, sys.NarrowPipe)
	var scanner frames.Scanner
	p := piece{last: true}
	collect := func(f frames.Frame) { p.frames = append(p.frames, f) }
	for {
		data, err := readLine(lines)
		p = piece{data: data, frames: p.frames[:0], first: p.last, last: !errors.Is(err, bufio.ErrBufferFull)}
		scanner.Scan(data, collect)
		p.torn = p.last && scanner.Partial()
		if len(data) > 0 || !p.first {
			visit(p)
		}
		if p.last && err != nil {
			return
		}
	}
}

// readLine is ReadSlice as if the buffer held maxLine. Only a long line costs that memory.
func readLine(r *bufio.Reader) ([]byte, error) {
	line, err := r.ReadSlice('\n')
	if !errors.Is(err, bufio.ErrBufferFull) {
		return line, err
	}
	long := bytes.Clone(line)
	for errors.Is(err, bufio.ErrBufferFull) && len(long) < maxLine {
		line, err = r.ReadSlice('\n')
		long = append(long, line...)
	}
	return long, err
}

// yieldEvery is how many reads pass between yields. The runtime takes a goroutine that
// only makes blocking calls for a hog, and then robs it of its processor at each one.
const yieldEvery = 32

// copyAll copies until from ends. It outlasts a failure to write, so that from's
// writer never blocks and its end is still seen.
func copyAll(write func([]byte), from io.Reader) {
	buffer := make([]byte, sys.NarrowPipe)
	for reads := 1; ; reads++ {
		n, err := from.Read(buffer)
		if n > 0 {
			write(buffer[:n])
		}
		if err != nil {
			return
		}
		if n == len(buffer) && n < sys.WidePipe {
			buffer = make([]byte, sys.WidePipe)
		}
		if reads%yieldEvery == 0 {
			runtime.Gosched()
		}
	}
}
