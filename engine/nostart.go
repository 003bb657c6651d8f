package engine

import (
	"context"
	"errors"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/platform"
	"github.com/mcplc/mcplc/store"
)

// neverStarts records a command that is known not to start, without trying it.
func (l *launch) neverStarts(ctx context.Context, cause error) error {
	if err := l.open(ctx, l.cooling, l.intentEvent()); errors.Is(err, ErrCooldown) {
		return &hiddenError{cause, err}
	} else if err != nil {
		return cause
	}
	l.recordFailure(cause)
	return cause
}

// hiddenError reads as one error and also matches another.
type hiddenError struct{ shown, hidden error }

func (e *hiddenError) Error() string   { return e.shown.Error() }
func (e *hiddenError) Unwrap() []error { return []error{e.shown, e.hidden} }

func (l *launch) startFailed(ctx context.Context, cause error) error {
	if errors.Is(cause, platform.ErrMaybeStarted) {
		l.tree = platform.NewTree(l.eng.sys.table(), l.claim(), nil)
		if closing := l.endTree(); closing.Kind == events.ReapFailed {
			l.err = survivorsError(l.scope, l.name, closing.Reason)
			l.releaseAfter(closing, l.conclude(closing))
			return errors.Join(startError(l.spec.Command, cause), l.err)
		}
	}
	defer l.release()
	if ctx.Err() != nil {
		_ = l.eng.settle(l.conclude(events.Event{Kind: events.SpawnFailed, Reason: "called off: " + context.Cause(ctx).Error()}))
		return ctx.Err()
	}
	err := startError(l.spec.Command, cause)
	l.recordFailure(err)
	return err
}

func (l *launch) recordFailure(cause error) {
	reason := l.redactor.Text(cause.Error())
	l.conclude(events.Event{Kind: events.SpawnFailed, Reason: reason})
	_ = l.eng.settle(l.eng.log.Post(func(emit store.Emit) { l.coolDown(emit, reason) })) // the log keeps trying
}
