package engine

import (
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/projector"
)

// Reaping is what became of one instance, or in a dry run what would be ended.
type Reaping struct {
	Instance events.InstanceID `json:"instance"`
	Run      events.RunID      `json:"run"`
	Scope    string            `json:"scope"`
	Server   string            `json:"server"`
	// Processes are those that this call signalled, or would.
	Processes []events.Process `json:"processes,omitempty"`
	// Signal is the last that it took.
	Signal events.Signal `json:"signal,omitempty"`
	// Evidence is what showed the tree empty. It is empty in a dry run, after a failure,
	// and where the keeper or another process closed the instance meanwhile.
	Evidence events.Evidence `json:"evidence,omitempty"`
	// Reason says why the instance could not be ended, and Survivors what is left of it.
	Reason    string           `json:"reason,omitempty"`
	Survivors []events.Process `json:"survivors,omitempty"`
}

func reapingOf(in projector.Instance) Reaping {
	return Reaping{Instance: in.ID, Run: in.Run, Scope: in.Scope, Server: in.Server}
}

// DryRun says what a reap that took the instance would end. Unlike [ReapOptions.DryRun]
// it needs no engine, and so adds no run to the log.
func (s InstanceStatus) DryRun() Reaping {
	reaping := reapingOf(s.Instance)
	for _, p := range s.Processes {
		if p.Spared == "" {
			reaping.Processes = append(reaping.Processes, p)
		}
	}
	return reaping
}

// note takes in a step of the ladder.
func (r *Reaping) note(step events.Event) {
	switch step.Kind {
	case events.KillSent:
		r.Signal = step.Signal
		told := map[events.Identity]bool{}
		for _, p := range r.Processes {
			told[p.Identity] = true
		}
		for _, p := range step.Processes {
			if !told[p.Identity] {
				r.Processes = append(r.Processes, p)
			}
		}
	case events.Reaped:
		r.Evidence = step.Evidence
	case events.ReapFailed:
		r.Reason, r.Survivors = step.Reason, step.Processes
	}
}
