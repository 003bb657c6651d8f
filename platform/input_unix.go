//go:build unix

package platform

import (
	"os"
	"sync"
)

// input is the writing end of a leader's stdin.
type input struct {
	pipe *os.File
	busy sync.Once
}

func (in *input) Write(p []byte) (int, error) {
	if len(p) >= fullPipe {
		in.busy.Do(func() { widen(in.pipe) })
	}
	return in.pipe.Write(p)
}

func (in *input) Close() error { return in.pipe.Close() }
