package store

import (
	"context"
	"errors"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/store/internal/logdir"
	"github.com/mcplc/mcplc/store/internal/segment"
)

// MaxBacklog is how many posts may wait for a log that cannot be written.
const MaxBacklog = maxBacklog

// InterceptCommits puts around in charge of every append to an existing file. Call
// it while the Log is idle.
func (l *Log) InterceptCommits(around func(commit func() error) error) {
	l.append = func(f *segment.File, b segment.Batch, growth int) error {
		return around(func() error { return f.Append(b, growth) })
	}
}

// Missing returns the first and last event of each gap that an error tells of.
func Missing(err error) (gaps [][2]uint64) {
	var damage *damageError
	if errors.As(err, &damage) {
		for _, g := range damage.missing {
			gaps = append(gaps, [2]uint64{g.first, g.last})
		}
	}
	return gaps
}

// DamageMet opens the log as a reader does, and calls meanwhile between its looks at
// a damaged file and at the lock file.
func DamageMet(path string, meanwhile func()) error {
	dir := logdir.Dir(path)
	h, err := openHistory(dir, func() segment.Span { meanwhile(); return dir.LockInfo().Span })
	if err != nil {
		return err
	}
	defer h.current.file.Close()
	return h.err()
}

// Follower returns a function that makes one of Follow's reads.
func Follower(ctx context.Context, r *Reader, damaged func(error) error) func() error {
	f := follower{visit: func(*events.Event) error { return nil }, damaged: damaged}
	return func() error { return r.read(func(h *history) error { return f.advance(ctx, h) }) }
}
