package replay

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/projector"
	"github.com/mcplc/mcplc/replay/internal/analysis"
	"github.com/mcplc/mcplc/replay/internal/page"
	"github.com/mcplc/mcplc/replay/internal/story"
	"github.com/mcplc/mcplc/store"
)

// maxDrawn is how many instances a page draws. Beyond it a browser is slow to open one.
const maxDrawn = 25_000

// WriteHTML writes one self-contained page with a timeline of the explanation's
// servers. It reads the log again, as far as [Explain] did, and streams it to w.
// Damage is no error here: Explain has reported it, and the page says so.
func (x *Explanation) WriteHTML(ctx context.Context, w io.Writer) error {
	if x.report == nil {
		return errors.New("only an explanation that Explain returned, of one state directory, can be drawn")
	}
	return x.report.draw(ctx, w, maxDrawn)
}

func (rep *report) draw(ctx context.Context, w io.Writer, limit int) error {
	summary := page.Summary{Since: rep.query.Since, Until: rep.query.Until, Begins: rep.Begins, Ends: rep.ends, Written: time.Now(), Result: rep.result, Notes: rep.notes()}
	lanes, skip := map[analysis.Key]bool{}, -limit
	for _, s := range rep.result.Servers {
		lanes[s.Key] = true
		skip += s.Starts
	}
	summary.Damaged = rep.damage != nil && !errors.Is(rep.damage, store.ErrDropped)
	p, leftOut, owners := page.Begin(w, rep.query.Zone), 0, map[events.RunID]bool{}
	dormant := &dormancies{
		query: rep.query, limit: limit, open: map[events.RunID]map[events.InstanceID]page.Dormancy{}, owners: map[events.RunID]bool{},
		wanted: func(scope, server string) bool {
			unasked := rep.query.Subject == "" && (rep.query.Scope == nil || *rep.query.Scope == scope)
			return unasked || lanes[analysis.Key{Scope: scope, Server: server}]
		},
	}
	now, live := newBeside(rep.path), map[events.RunID]bool{}
	hasLane := func(inst *story.Instance) bool { return lanes[analysis.Key{Scope: inst.Scope, Server: inst.Server}] }
	instance := func(inst *story.Instance) {
		if !hasLane(inst) || !rep.analyzer.Covers(inst) {
			return
		}
		skip--
		if skip < 0 || inst.Closed() == nil || rep.result.Includes(inst) {
			if inst.Trouble() {
				now.addLastCalls(inst)
			}
			p.Instance(inst, func(limit int) string { return now.longStderr(inst.ID, limit) })
			owners[inst.Run.ID] = true
		} else {
			leftOut++
		}
	}
	run := func(r *story.Run) { // which comes after its instances
		if r.Live {
			live[r.ID] = true
		}
		diedIdle := r.Crash != nil && rep.query.Subject == "" && rep.analyzer.CoversRun(r) && skip <= 0
		switch {
		case rep.result.Run != nil && rep.result.Run.ID == r.ID:
			p.Run(r, r.Left)
		case r.Client == "" && (owners[r.ID] || dormant.ownedBy(r.ID) || diedIdle):
			p.Run(r, slices.DeleteFunc(slices.Clone(r.Left), func(inst *story.Instance) bool { return !hasLane(inst) }))
		}
	}
	begun := false
	each := func(e *events.Event) {
		if !begun && e.Seq > 1 {
			var before projector.Ledgers
			_ = rep.reader.Load(ctx, &before, e.Seq-1) // the fold meets the same fault
			dormant.resume(before.View().Dormant)
		}
		begun = true
		dormant.apply(e)
		if e.Kind == events.LogDamaged && e.Lost > 0 && !e.Time.Before(rep.query.Since) {
			summary.Damaged = true
		}
	}
	again := *rep.source // a copy, so that the explanation does not change
	if err := again.fold(ctx, rep.Last, instance, run, each); err != nil {
		return err
	}
	for _, d := range dormant.all() {
		d.Live = d.Ended == nil && live[d.Began.Run]
		p.Dormancy(d)
	}
	if dormant.leftOut > 0 {
		summary.Notes = append(summary.Notes, fmt.Sprintf("The timeline leaves out %d of the earliest dormant times.", dormant.leftOut))
	}
	if leftOut > 0 {
		summary.Notes = append(summary.Notes, fmt.Sprintf("The timeline leaves out %d of the earliest instances, though the counts include them; --until shows an earlier time.", leftOut))
	}
	return p.End(summary)
}
