// Package scenarios tests the engine from outside, on real processes, against the
// failures that users of MCP servers meet. Each file has one topic.
package scenarios

import (
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/fixture/rig"
)

func TestMain(m *testing.M) {
	if len(os.Args) == 4 && os.Args[1] == poolArg {
		servePool(os.Args[2], os.Args[3])
	}
	rig.Main(m)
}

// withAndWithoutKeeper runs the test on two rigs at once.
func withAndWithoutKeeper(t *testing.T, test func(t *testing.T, r *rig.Rig)) {
	for name, noKeeper := range map[string]bool{"keeper": false, "no keeper": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t)
			r.Options.NoKeeper = noKeeper
			test(t, r)
		})
	}
}

// direct returns a rig whose servers have no keeper, so that a crash leaves orphans.
func direct(t *testing.T) *rig.Rig {
	r := rig.New(t)
	r.Options.NoKeeper = true
	return r
}

// together calls f n times at once, and waits for all.
func together(n int, f func(i int)) {
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() { f(i) })
	}
	wg.Wait()
}

// ended reports whether a server's tree is gone by now.
func ended(srv *engine.Server) bool {
	select {
	case <-srv.Done():
		return true
	default:
		return false
	}
}

// refusals returns an instance's kill_refused events that give this reason.
func refusals(r *rig.Rig, id events.InstanceID, why events.Refusal) rig.Log {
	return slices.DeleteFunc(r.Log().Of(id).Only(events.KillRefused), func(e events.Event) bool { return e.Refusal != why })
}

// contents returns every file below dir, by path.
func contents(t *testing.T, dir string) map[string][]byte {
	t.Helper()
	files := map[string][]byte{}
	require.NoError(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			files[path], err = os.ReadFile(path)
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	}))
	return files
}

// logBuffer collects an engine's warnings.
type logBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func warningsOf(r *rig.Rig) *logBuffer {
	b := new(logBuffer)
	r.Options.Logger = slog.New(slog.NewTextHandler(b, &slog.HandlerOptions{Level: slog.LevelWarn}))
	return b
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}
