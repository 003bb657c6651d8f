package store

import (
	"bytes"
	"context"
	"fmt"
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/store/internal/segment"
)

// Report is what [Verify] found. No array in it is nil.
type Report struct {
	Files  int    `json:"files"`
	Events uint64 `json:"events"`
	Begins Origin `json:"begins,omitzero"`
	Last   uint64 `json:"last"`
	// Problems is empty if the log is sound.
	Problems []string `json:"problems"`
	// Repairs is the past damage that the kept history records. It is no problem now.
	Repairs []Repair `json:"repairs"`
	// SetAside names the damaged files that lie in the state directory.
	SetAside []string `json:"set_aside"`
}

// Repair is a loss that the log has recorded.
type Repair struct {
	Seq    uint64    `json:"seq"`
	Time   time.Time `json:"time"`
	Lost   uint64    `json:"lost"`
	File   string    `json:"file,omitempty"`
	Reason string    `json:"reason"`
}

// Verify reads a whole log, as [NewReader] names one. It checks pages, CRCs and the
// sequence, and compares each checkpoint and snapshot of the projection's revision
// with a replay. What it finds is in the report; an error means that it could not look.
func Verify(ctx context.Context, path string, newProjection func() Projection) (Report, error) {
	v := verifier{replay: newProjection(), Report: Report{Problems: []string{}, Repairs: []Repair{}, SetAside: []string{}}}
	r, err := NewReader(path)
	if err != nil {
		return v.Report, err
	}
	err = r.read(func(h *history) error {
		v.history = h
		err := h.parts(0, func(p *part) error { return v.check(ctx, p) })
		v.Problems = append(v.Problems, h.damage.lines()...)
		return err
	})
	if err == nil && r.dir != "" {
		var names []string
		names, err = r.dir.SetAside()
		v.SetAside = append(v.SetAside, names...)
	}
	return v.Report, err
}

type verifier struct {
	Report
	history *history
	replay  Projection
	before  segment.Head // of the previous file, if that was whole
}

func (v *verifier) check(ctx context.Context, p *part) error {
	h := v.history
	if v.Files > 0 && v.Last+1 < p.First && !h.pruned(v.Last+1) {
		h.addGap(v.Last+1, p.First-1)
	}
	if p.file != nil {
		v.Files++
	}
	if err := v.checkStart(ctx, p); err != nil {
		return err
	}
	snapshot, err := h.snapshot(p, v.replay.Revision())
	if err != nil {
		return err
	}
	err = h.records(ctx, p, p.First, p.Last, func(r segment.Record, e *events.Event) error {
		if p.salvaged == nil && r.Seq == p.First && v.continues(p) && r.Prev != v.before.Sum {
			h.addCause(p.name, fmt.Errorf("event %d does not follow from the file before", r.Seq))
		}
		v.count(e)
		v.replay.Apply(e)
		if p.salvaged == nil && snapshot != nil && snapshot.Seq == r.Seq {
			return v.compare(p, "snapshot", snapshot)
		}
		return nil
	})
	v.Last, v.before = p.Last, segment.Head{}
	if err != nil || p.salvaged != nil {
		return err
	}
	v.before = p.file.Head
	return h.salvage(p, p.Span, p.file.Audit())
}

// continues reports whether a file takes up exactly where the one before left off.
func (v *verifier) continues(p *part) bool {
	return p.salvaged == nil && v.before.Epoch == p.file.Epoch && v.before.Last == p.First-1
}

func (v *verifier) checkStart(ctx context.Context, p *part) error {
	checkpoint, err := v.history.checkpoint(p)
	if err != nil {
		return err
	}
	if v.continues(p) && checkpoint.Revision == v.replay.Revision() {
		if err := v.compare(p, "checkpoint", checkpoint); err != nil {
			return err
		}
	}
	_, err = v.history.restoreCheckpoint(ctx, v.replay, p)
	return err
}

func (v *verifier) compare(p *part, what string, stored *segment.State) error {
	replayed, err := v.replay.Snapshot()
	lenient, ok := v.replay.(interface{ Matches(snapshot []byte) bool })
	if err == nil && !bytes.Equal(replayed, stored.Data) && (!ok || !lenient.Matches(stored.Data)) {
		v.history.addCause(p.name, fmt.Errorf("the %s at event %d differs from a replay", what, stored.Seq))
	}
	return err
}

func (v *verifier) count(e *events.Event) {
	v.Events++
	if v.Events == 1 {
		v.Begins = Origin{e.Seq, e.Time}
	}
	if e.Kind == events.LogDamaged {
		v.Repairs = append(v.Repairs, Repair{e.Seq, e.Time, e.Lost, e.File, e.Reason})
	}
}
