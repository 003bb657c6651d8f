package stderrlog

import (
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/text"
)

// maxRead bounds the reading of a file that no writer made.
const maxRead = 2 * partSize

// Note returns an instance's note, if it has one that can be read.
func (d Dir) Note(id events.InstanceID) (note Note, ok bool) {
	data, err := readFrom(d.notePath(id), 0)
	if err != nil {
		return Note{}, false
	}
	if err := json.Unmarshal(data, &note); err != nil {
		return Note{}, false
	}
	return note, true
}

func readFrom(path string, offset int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.NewSectionReader(file, offset, maxRead))
}

// Parts numbers the files of an instance's stderr, oldest first.
type Parts []int

// Instances returns those that have files. Without the folder there are none.
func (d Dir) Instances() (map[events.InstanceID]Parts, error) {
	files, err := d.list()
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR) { // the latter beside a lone copied log
		return nil, err
	}
	all := map[events.InstanceID]Parts{}
	for id, entries := range files {
		var parts Parts
		for _, entry := range entries {
			number, isPart := strings.CutSuffix(entry.Name()[len(id):], ".log")
			if part, err := strconv.Atoi(strings.TrimPrefix(number, ".")); isPart && err == nil {
				parts = append(parts, part)
			}
		}
		slices.Sort(parts)
		all[id] = parts
	}
	return all, nil
}

// Reader reads one instance's lines, and then those that were added.
type Reader struct {
	dir     Dir
	id      events.InstanceID
	offsets map[int]int64
	last    time.Time
	// shown is the unfinished line that was returned last.
	shown Line
}

// NewReader returns a reader at the oldest line that is kept.
func (d Dir) NewReader(id events.InstanceID) *Reader {
	return &Reader{dir: d, id: id, offsets: map[int]int64{}}
}

// Next returns the lines since the last call. An unfinished line is among them, and comes
// again whenever it has grown.
func (r *Reader) Next(parts Parts) (lines []Line, err error) {
	maps.DeleteFunc(r.offsets, func(part int, _ int64) bool { return !slices.Contains(parts, part) })
	for _, part := range parts {
		data, err := readFrom(r.dir.partPath(r.id, part), r.offsets[part])
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return lines, err
		}
		for text := range strings.Lines(string(data)) {
			if !strings.HasSuffix(text, "\n") {
				break // it is being written
			}
			r.offsets[part] += int64(len(text))
			if line := r.parse(text); line.Text != r.shown.Text || r.shown.Text == "" {
				lines = append(lines, line)
			}
			r.shown = Line{}
		}
	}
	if note, _ := r.dir.Note(r.id); note.Unfinished.Text != "" && note.Unfinished.Text != r.shown.Text && !note.Unfinished.Time.Before(r.last) {
		r.shown = note.Unfinished
		lines = append(lines, r.shown)
	}
	return lines, nil
}

// parse gives a line that has lost its time, as after a full disk, that of the line before.
func (r *Reader) parse(text string) Line {
	text = strings.TrimRight(text, "\r\n")
	stamp, rest, _ := strings.Cut(text, " ")
	if at, err := time.Parse(stampLayout, stamp); err == nil {
		r.last, text = at, rest
	}
	return Line{r.last, text}
}

// Tail returns the text of an instance's last lines, up to about limit bytes.
func (d Dir) Tail(id events.InstanceID, parts Parts, limit int) string {
	r := d.NewReader(id)
	lines, _ := r.Next(parts) // what was readable will do
	var all strings.Builder
	for _, line := range lines {
		all.WriteString(line.Text + "\n")
	}
	short := text.FitTraces(all.String(), limit)
	return short[strings.LastIndexByte(short[:max(0, len(short)-limit)], '\n')+1:]
}
