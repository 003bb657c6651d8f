package wait

import (
	"sync"
	"time"
)

// Queue feeds a consumer that may block, from a goroutine of its own. It drops what has no
// room, so that the consumer never holds up a kill, a server or the log's lock.
type Queue[T any] struct {
	items      chan T
	stop, done chan struct{}
	close      func()
}

// NewQueue returns a queue for so many items, which runs until it is closed.
func NewQueue[T any](size int, consume func(T)) *Queue[T] {
	q := &Queue[T]{items: make(chan T, size), stop: make(chan struct{}), done: make(chan struct{})}
	q.close = sync.OnceFunc(func() { close(q.stop) })
	go func() {
		defer close(q.done)
		for !Closed(q.stop) || len(q.items) > 0 {
			select {
			case item := <-q.items:
				consume(item)
			case <-q.stop:
			}
		}
	}()
	return q
}

// Offer queues an item if there is room within the limit, and reports whether there was.
func (q *Queue[T]) Offer(item T, limit time.Duration) bool {
	select {
	case q.items <- item:
		return true
	default:
	}
	if limit == 0 {
		return false
	}
	select {
	case q.items <- item:
		return true
	case <-time.After(limit):
		return false
	}
}

// Close ends the queue once it is empty. Later items may be dropped.
func (q *Queue[T]) Close() { q.close() }

// Done is closed once the queue is closed and the consumer has had all of it.
func (q *Queue[T]) Done() <-chan struct{} { return q.done }
