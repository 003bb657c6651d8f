package engine

import (
	"cmp"
	"context"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/redact"
	"github.com/mcplc/mcplc/internal/unlabelled"
	"github.com/mcplc/mcplc/projector"
	"github.com/mcplc/mcplc/store"
)

// gate is the log as the engine writes to it. Every event loses its secrets here, and
// none closes an instance without a word about a container that nobody could see.
type gate struct {
	journal
	ledgers  *projector.Ledgers
	redactor *redact.Redactor
	// clients are the unlabelled container clients that were seen in open instances. The
	// log runs one decision at a time, so they need no lock.
	clients map[events.InstanceID]string
}

func newGate(log journal, ledgers *projector.Ledgers, redactor *redact.Redactor) *gate {
	return &gate{log, ledgers, redactor, map[events.InstanceID]string{}}
}

func (g *gate) Update(ctx context.Context, decide func(store.Emit) error) error {
	return g.journal.Update(ctx, func(emit store.Emit) error { return decide(g.before(emit)) })
}

func (g *gate) Post(decide func(store.Emit)) <-chan error {
	return g.journal.Post(func(emit store.Emit) { decide(g.before(emit)) })
}

func (g *gate) before(emit store.Emit) store.Emit {
	return func(e events.Event) {
		if in, open := g.ledgers.Instance(e.Instance); open && in.Cleanup.Containers == nil {
			client := cmp.Or(g.clients[in.ID], unlabelled.Client(in.Processes...), unlabelled.ClientIn(&e))
			if client != "" && e.Kind == events.Reaped {
				e.Reason = cmp.Or(e.Reason, unlabelled.Reason(client))
				delete(g.clients, in.ID)
			} else if client != "" {
				g.clients[in.ID] = client
			}
		}
		emit(g.redactor.Event(e))
	}
}
