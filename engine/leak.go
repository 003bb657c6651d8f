package engine

import (
	"context"
	"errors"
	"fmt"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/platform"
)

// EndLeak ends a process that no engine started, with its descendants, as mcplc doctor
// --end-leaks does. The only proof is a person's word: word says who gave it and on what
// evidence, and is durable before the first signal. The process is adopted as by
// [Engine.Adopt] and then stopped, so a later reap finishes the job if the caller dies.
// If it has ended, or its pid is another's, nothing is recorded or signalled.
func (e *Engine) EndLeak(ctx context.Context, leader events.Identity, spec Spec, word string) (Reaping, error) {
	nothing := Reaping{Scope: spec.Scope, Server: spec.Name}
	if err := spec.validateAdopted(); err != nil {
		return nothing, err
	} else if word == "" {
		return nothing, fmt.Errorf("%w: a leak is ended only on somebody's word", ErrInvalid)
	}
	p, err := platform.Reread(e.sys.table(), leader)
	if errors.Is(err, platform.ErrGone) || p.Ended {
		return nothing, nil
	} else if err != nil {
		return nothing, err
	}
	s, err := e.adopt(ctx, p, spec, nil, word)
	if err != nil {
		return nothing, err
	}
	reaping := Reaping{Instance: s.ID(), Run: e.Run(), Scope: spec.Scope, Server: spec.Name}
	err = s.Stop(ctx)
	for _, step := range s.latestEvents() {
		reaping.note(step)
	}
	return reaping, err
}
