// Package metrics gives a state directory's counters and present states in the text
// format of Prometheus. It covers every process that uses the directory, needs no
// engine, adds nothing to the log and signals nothing. docs/reference/metrics.md lists the metrics.
package metrics

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/statedir"
	"github.com/mcplc/mcplc/internal/text"
	"github.com/mcplc/mcplc/store"
)

// totalsFile keeps the counters beyond the log's retention. The log's checkpoints could
// not: a version that does not know the counters drops them when it rotates.
const totalsFile = "metrics.json"

// Handler serves the metrics of a state directory. It is safe for concurrent use, and
// must not be copied after its first.
type Handler struct {
	// Dir is the state directory, as in [engine.Options].
	Dir string
	// TrustGroup, as in [engine.Options], lets the counters be saved in a directory that its
	// group can write.
	TrustGroup bool

	mu     sync.Mutex
	totals *totals
}

// ServeHTTP answers with what [Handler.WriteText] writes. A damaged log is a metric,
// and one that cannot be read at all is status 500.
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var raw bytes.Buffer
	if err := h.WriteText(r.Context(), &raw); err != nil && !errors.Is(err, store.ErrDamaged) {
		http.Error(w, text.Plain(err.Error()), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	_, _ = raw.WriteTo(w) // the scraper has left
}

// WriteText counts the events since the last call by any process, and writes the
// metrics. From a damaged log it writes what is readable, and returns an error that
// matches [store.ErrDamaged].
func (h *Handler) WriteText(ctx context.Context, w io.Writer) error {
	text, err := h.collect(ctx)
	if text == nil {
		return err
	}
	_, writeErr := w.Write(text)
	return errors.Join(writeErr, err)
}

func (h *Handler) collect(ctx context.Context) ([]byte, error) {
	dir, err := statedir.Resolve(h.Dir)
	if err != nil {
		return nil, err
	}
	h.mu.Lock()
	defer h.mu.Unlock()

	// The same events give the same totals, so of two readers the one that read more is right.
	stored := loadTotals(dir)
	if h.totals == nil || stored.Read > h.totals.Read {
		h.totals = stored
	}
	onDisk := stored.Read

	reader, damage := store.NewReader(dir)
	if errors.Is(damage, fs.ErrNotExist) { // nothing has run yet
		return format(h.totals, engine.Status{LogBehind: statedir.Behind(dir)}, health{saved: true}), nil
	} else if damage != nil {
		return nil, damage
	}
	damage = h.totals.catchUp(ctx, reader)
	switch {
	case errors.Is(damage, store.ErrDropped): // the log is sound, and they are counted as missed
		damage = nil
	case damage != nil && !errors.Is(damage, store.ErrDamaged):
		return nil, damage
	}
	status, err := engine.Inspect(ctx, dir)
	if err != nil && !errors.Is(err, store.ErrDamaged) {
		return nil, err
	} else if damage == nil {
		damage = err
	}
	// The ledgers can be held against the totals only if both have seen the same events.
	if last, err := reader.Last(); err == nil && damage == nil && last == h.totals.Last.Seq {
		h.totals.keepOnly(listed(status))
	}
	saved := h.totals.Read == onDisk || h.saveTotals(dir) == nil
	return format(h.totals, status, health{damaged: damage != nil, saved: saved}), damage
}

func listed(status engine.Status) (map[events.RunID]bool, map[events.InstanceID]bool) {
	runs, instances := map[events.RunID]bool{}, map[events.InstanceID]bool{}
	for _, run := range status.Runs {
		runs[run.ID] = true
	}
	for _, in := range slices.Concat(status.Active, status.Orphans) {
		instances[in.ID] = true
	}
	return runs, instances
}

// loadTotals returns empty totals unless the file is whole: it is a cache.
func loadTotals(dir string) *totals {
	t := newTotals()
	data, err := os.ReadFile(filepath.Join(dir, totalsFile))
	if err == nil {
		err = json.Unmarshal(data, t)
	}
	if err != nil || t.Servers == nil || t.Open == nil || t.Wrappers == nil || t.Guards == nil {
		return newTotals()
	}
	return t
}

func (h *Handler) saveTotals(dir string) error {
	// In another user's directory, the file would be one that its owner cannot read.
	if err := statedir.Create(dir, h.TrustGroup); err != nil {
		return err
	}
	data, err := json.Marshal(h.totals)
	if err != nil {
		return err
	}
	return statedir.WriteFile(filepath.Join(dir, totalsFile), data)
}
