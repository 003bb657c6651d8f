package store

import "github.com/mcplc/mcplc/store/internal/segment"

// MaxBacklog is how many posts may wait for a log that cannot be written.
const MaxBacklog = maxBacklog

// InterceptCommits puts around in charge of every append to an existing file. Call
// it while the Log is idle.
func (l *Log) InterceptCommits(around func(commit func() error) error) {
	l.append = func(f *segment.File, b segment.Batch, growth int) error {
		return around(func() error { return f.Append(b, growth) })
	}
}
