package stderrlog

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/redact"
	"github.com/mcplc/mcplc/internal/statedir"
	"github.com/mcplc/mcplc/internal/usage"
	"github.com/mcplc/mcplc/internal/wait"
)

const (
	// maxQueued is what waits for the disk. Beyond it the oldest text is dropped.
	maxQueued = partSize / 2
	// pause follows each round of writes. With maxQueued it bounds the cost of a flood.
	pause = 50 * time.Millisecond
	// A line that keeps growing, as a row of dots does, is noted after so many rounds.
	maxUnnoted = 20
	// Text that arrives within sameTime shares a time, in pieces of up to pieceSize.
	sameTime  = 10 * time.Millisecond
	pieceSize = 16 << 10
	maxPieces = 1024
	// An instance looks at the total when it has written firstPrune, and after each further maxQueued.
	firstPrune = 16 << 10
)

// Writer keeps one instance's files. No method waits for the disk, and it has a goroutine
// only while there is something to write. A nil Writer keeps nothing.
type Writer struct {
	dir    Dir
	id     events.InstanceID
	isOpen func(events.InstanceID) bool
	// closing is closed by Close, and closed once all is written.
	closing, closed chan struct{}

	mu      sync.Mutex
	queue   queue
	use     Use
	changed bool
	running bool

	// Only the writing goroutine uses these fields.
	secrets      *redact.Redactor
	stream       *redact.Stream
	note         Note
	noted        []byte // what the note's file holds
	part, size   int
	untilPruning int
	unnoted      int  // the rounds since a line ended or the unfinished one was noted
	lost         bool // text could not be written, and the file does not say so yet
}

type queue struct {
	pieces        []piece
	size, dropped int
	calls         []usage.Call
}

type piece struct {
	time time.Time
	text []byte
}

// NewWriter begins an instance's files. isOpen tells which instances to prune last.
func (d Dir) NewWriter(id events.InstanceID, note Note, secrets *redact.Redactor, isOpen func(events.InstanceID) bool) *Writer {
	w := &Writer{
		dir: d, id: id, isOpen: isOpen, closing: make(chan struct{}), closed: make(chan struct{}), changed: true, running: true,
		secrets: secrets, stream: secrets.Stream(), note: note, untilPruning: firstPrune,
	}
	go func() {
		d.prune(false, isOpen)
		w.run()
	}()
	return w
}

// Add takes the next bytes of stderr.
func (w *Writer) Add(p []byte) {
	if len(p) > 0 {
		w.change(func() bool {
			w.queue.add(p, time.Now())
			return true
		})
	}
}

// SetUse notes how the instance is used, if that has changed. It must hold no secret.
func (w *Writer) SetUse(use Use) {
	w.change(func() bool {
		changed := !use.LastUse.Equal(w.use.LastUse) || !slices.Equal(use.Waiting, w.use.Waiting)
		w.use = use
		return changed
	})
}

// Close takes nothing more, and waits up to limit for the rest to be written.
func (w *Writer) Close(limit time.Duration) {
	if w != nil {
		w.change(func() bool {
			close(w.closing)
			return true
		})
		wait.Within(limit, w.closed)
	}
}

func (w *Writer) change(apply func() (changed bool)) {
	if w == nil {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if wait.Closed(w.closing) {
		return
	}
	changed := apply()
	if !changed {
		return
	}
	w.changed = true
	if !w.running {
		w.running = true
		go w.run()
	}
}

func (q *queue) add(p []byte, now time.Time) {
	if last := len(q.pieces) - 1; last >= 0 && len(q.pieces[last].text) < pieceSize && now.Sub(q.pieces[last].time) < sameTime {
		q.pieces[last].text = append(q.pieces[last].text, p...)
	} else {
		q.pieces = append(q.pieces, piece{now, bytes.Clone(p)})
	}
	q.size += len(p)
	for len(q.pieces) > 1 && q.size > maxQueued || len(q.pieces) > maxPieces {
		oldest := len(q.pieces[0].text)
		q.pieces[0] = piece{}
		q.pieces = q.pieces[1:]
		q.size -= oldest
		q.dropped += oldest
	}
}

func (w *Writer) run() {
	var spare []usage.Call // two queues take turns while calls keep coming
	for {
		w.mu.Lock()
		q, use, changed, last := w.queue, w.use, w.changed, wait.Closed(w.closing)
		// An unfinished line is noted only after a round without text: mostly its end follows.
		w.queue, w.changed, w.running = queue{calls: spare}, len(q.pieces) > 0, changed
		if !changed {
			w.queue.calls = nil
		}
		w.mu.Unlock()
		if !changed {
			return
		}
		w.note.Use = use
		w.write(q, last)
		spare = q.calls[:0]
		if last {
			close(w.closed)
			return
		}
		wait.Within(pause, w.closing)
	}
}

func (w *Writer) write(q queue, last bool) {
	var out []byte
	put := func(at time.Time, text string) {
		stamp := at.UTC().Format(stampLayout)
		for line := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == '\r' || r == '\n' }) {
			if len(out)+len(stamp)+len(line) > partSize/2 {
				w.append(out)
				out = out[:0]
			}
			out = append(append(append(append(out, stamp...), ' '), line...), '\n')
		}
	}
	if w.lost && len(q.pieces) > 0 {
		w.lost = false
		put(q.pieces[0].time, "[mcplc: some lines could not be written]")
	}
	if q.dropped > 0 {
		w.stream.Skip()
		put(q.pieces[0].time, fmt.Sprintf("[mcplc: %d bytes came too fast to keep]", q.dropped))
	}
	unfinished := &w.note.Unfinished
	for _, p := range q.pieces {
		if lines := w.stream.Lines(p.text); lines != "" {
			put(p.time, lines)
			unfinished.Text, w.unnoted = "", 0
		}
		if unfinished.Text == "" {
			unfinished.Time = p.time
		}
	}
	w.unnoted++
	if last {
		put(unfinished.Time, w.stream.Unfinished())
		unfinished.Text = ""
	} else if len(q.pieces) == 0 || w.unnoted >= maxUnnoted {
		unfinished.Text, w.unnoted = w.stream.Unfinished(), 0
	}
	w.append(out)
	w.writeCalls(q.calls)
	w.writeNote()
}

// create opens a file. It makes the folder, but not a state directory that somebody wanted gone.
func (w *Writer) create(path string, flag int) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|flag, 0o600)
	if errors.Is(err, fs.ErrNotExist) {
		_ = os.Mkdir(string(w.dir), 0o700) // if this fails, so does the next line
		return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|flag, 0o600)
	}
	return file, err
}

// put holds no file open, so that a server costs no descriptor and pruning frees the space.
func (w *Writer) put(path string, flag int, data []byte) error {
	file, err := w.create(path, flag)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return errors.Join(err, file.Close())
}

func (w *Writer) append(lines []byte) {
	if len(lines) == 0 {
		return
	}
	if w.size+len(lines) > partSize {
		_ = os.Remove(w.dir.partPath(w.id, w.part-1)) // pruning tries again
		w.part, w.size = w.part+1, 0
	}
	if err := w.put(w.dir.partPath(w.id, w.part), os.O_APPEND, lines); err != nil {
		w.lost = true
		return
	}
	w.size += len(lines)
	w.untilPruning -= len(lines)
	if w.untilPruning < 0 {
		w.untilPruning = maxQueued
		w.dir.prune(true, w.isOpen)
	}
}

// writeNote replaces the note if it has changed, or was pruned.
func (w *Writer) writeNote() {
	note, path := w.note, w.dir.notePath(w.id)
	if note.Unfinished.Text == "" {
		note.Unfinished = Line{}
	}
	data, _ := json.Marshal(note) // it always encodes
	if _, err := os.Lstat(path); err == nil && bytes.Equal(data, w.noted) {
		return
	}
	if err := w.put(path+".tmp", os.O_TRUNC, data); err != nil {
		return
	}
	if err := statedir.Rename(path+".tmp", path); err == nil {
		w.noted = data
	}
}
