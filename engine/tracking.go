package engine

import (
	"errors"
	"slices"
	"sync"
)

// tracking is a Track under way.
type tracking struct {
	done chan struct{}

	mu      sync.Mutex
	adopt   func() ([]*Server, error) // nil outside its turn
	adopted []*Server
}

func (t *tracking) lookWith(adopt func() ([]*Server, error)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.adopt = adopt
}

// look adopts the children that have appeared, and returns all that it has adopted so far.
func (t *tracking) look() ([]*Server, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.adopt == nil {
		return nil, nil
	}
	more, err := t.adopt()
	t.adopted = append(t.adopted, more...)
	return slices.Clone(t.adopted), err
}

func (e *Engine) beginTracking() (*tracking, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed {
		return nil, ErrClosed
	}
	t := &tracking{done: make(chan struct{})}
	e.tracking[t] = true
	return t, nil
}

func (e *Engine) endTracking(t *tracking) {
	e.mu.Lock()
	defer e.mu.Unlock()
	delete(e.tracking, t)
	close(t.done)
}

// drainTracking lets each Track under way adopt its children, so that Close ends them.
// For one that takes too long, it adopts those that there are.
func (e *Engine) drainTracking() error {
	var errs []error
	for _, t := range drain(&e.mu, e.tracking, func(t *tracking) <-chan struct{} { return t.done }) {
		_, err := t.look()
		errs = append(errs, errors.New("a Track is still running, and any child that it starts from now on is yours to end"), err)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	clear(e.tracking)
	return errors.Join(errs...)
}
