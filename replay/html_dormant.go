package replay

import (
	"cmp"
	"maps"
	"slices"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/projector"
	"github.com/mcplc/mcplc/replay/internal/page"
)

// dormancies finds the times in which a server had no process, for the page.
type dormancies struct {
	query Query
	// wanted reports whether a server is asked about.
	wanted func(scope, server string) bool
	limit  int

	open map[events.RunID]map[events.InstanceID]page.Dormancy
	// ended has the latest that ended in the time asked about, and leftOut counts the others.
	ended   []page.Dormancy
	leftOut int
	// owners are the runs of those that ended in that time.
	owners map[events.RunID]bool
}

// resume takes the servers that were dormant before the first event.
func (d *dormancies) resume(before []projector.Instance) {
	for _, in := range before {
		d.apply(&events.Event{
			Seq: in.Seq, Time: in.Time, Kind: events.Dormant, Run: in.Run, Instance: in.ID,
			Scope: in.Scope, Server: in.Server, Cause: in.Cause, Command: in.Command, Previous: in.Previous,
		})
	}
}

func (d *dormancies) apply(e *events.Event) {
	switch e.Kind {
	case events.Dormant:
		d.end(e.Previous, e) // if its start was never recorded
		_, restated := d.open[e.Run][e.Instance]
		if restated || !d.wanted(e.Scope, e.Server) || !d.query.Until.IsZero() && e.Time.After(d.query.Until) {
			return
		}
		if d.open[e.Run] == nil {
			d.open[e.Run] = map[events.InstanceID]page.Dormancy{}
		}
		d.open[e.Run][e.Instance] = page.Dormancy{Began: *e}
	case events.SpawnRequested, events.Adopted, events.StopRequested:
		d.end(e.Instance, e)
	case events.RunEnded, events.RunCrashed:
		for id := range d.open[e.Run] {
			d.end(id, e)
		}
	}
}

func (d *dormancies) end(id events.InstanceID, e *events.Event) {
	dormancy, open := d.open[e.Run][id]
	if !open {
		return
	}
	delete(d.open[e.Run], id)
	if len(d.open[e.Run]) == 0 {
		delete(d.open, e.Run)
	}
	if e.Time.Before(d.query.Since) {
		return
	}
	ended := *e
	dormancy.Ended, d.owners[e.Run] = &ended, true
	d.ended = append(d.ended, dormancy)
	if len(d.ended) > d.limit {
		d.ended = d.ended[1:]
		d.leftOut++
	}
}

// ownedBy reports whether a run that is over, or at the end of the log, has one to draw.
func (d *dormancies) ownedBy(run events.RunID) bool { return d.owners[run] || len(d.open[run]) > 0 }

// all returns those to draw, in the order of the log.
func (d *dormancies) all() []page.Dormancy {
	all := slices.Clone(d.ended)
	for _, open := range d.open {
		all = slices.AppendSeq(all, maps.Values(open))
	}
	slices.SortFunc(all, func(a, b page.Dormancy) int { return cmp.Compare(a.Began.Seq, b.Began.Seq) })
	return all
}
