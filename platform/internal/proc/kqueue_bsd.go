//go:build darwin || freebsd

package proc

import (
	"errors"
	"sync"

	"golang.org/x/sys/unix"
)

// kqueue serves all who listen with one descriptor and one thread, and holds neither
// while nobody does.
type kqueue struct {
	mu        sync.Mutex
	fd        int
	listeners map[int]map[*listener]bool // by pid; nil while the queue is closed
}

type listener struct {
	note Note
	c    chan<- struct{}
}

func (q *kqueue) change(ident, filter, flags int, fflags uint32) error {
	event := unix.Kevent_t{Fflags: fflags}
	unix.SetKevent(&event, ident, filter, flags)
	_, err := unix.Kevent(q.fd, []unix.Kevent_t{event}, nil, nil)
	return err
}

// open needs no close-on-exec flag: a child does not inherit a kqueue.
func (q *kqueue) open() (err error) {
	q.fd, err = unix.Kqueue()
	if err != nil {
		return err
	}
	if err := q.change(0, unix.EVFILT_USER, unix.EV_ADD|unix.EV_CLEAR, 0); err != nil {
		return errors.Join(err, unix.Close(q.fd))
	}
	q.listeners = map[int]map[*listener]bool{}
	go q.serve(q.fd)
	return nil
}

// Notify fails for a process that is a zombie already.
func (q *kqueue) Notify(pid int, note Note, c chan<- struct{}) (stop func(), err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.listeners == nil {
		if err := q.open(); err != nil {
			return nil, err
		}
	}
	l := &listener{note, c}
	if err := q.change(pid, unix.EVFILT_PROC, unix.EV_ADD|unix.EV_CLEAR, unix.NOTE_EXIT|unix.NOTE_FORK); err != nil {
		q.forget(pid, l)
		return nil, err
	}
	if q.listeners[pid] == nil {
		q.listeners[pid] = map[*listener]bool{}
	}
	q.listeners[pid][l] = true
	return func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		if q.listeners[pid][l] {
			q.forget(pid, l)
		}
	}, nil
}

func (q *kqueue) forget(pid int, l *listener) {
	delete(q.listeners[pid], l)
	if len(q.listeners[pid]) == 0 {
		delete(q.listeners, pid)
		_ = q.change(pid, unix.EVFILT_PROC, unix.EV_DELETE, 0) // an exit has deleted it already
	}
	if len(q.listeners) == 0 {
		_ = q.change(0, unix.EVFILT_USER, 0, unix.NOTE_TRIGGER) // or else serve just stays
	}
}

func (q *kqueue) serve(fd int) {
	var buf [32]unix.Kevent_t
	for {
		n, err := unix.Kevent(fd, nil, buf[:], nil)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		open := q.deliver(buf[:max(n, 0)], err != nil)
		if !open {
			return
		}
	}
}

// deliver reports whether the queue stays open. If it is broken, everyone is woken,
// and goes on by polling.
func (q *kqueue) deliver(happened []unix.Kevent_t, broken bool) (open bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, event := range happened {
		for l := range q.listeners[int(event.Ident)] {
			if l.note == NoteExit && event.Fflags&unix.NOTE_EXIT != 0 || l.note == NoteFork && event.Fflags&unix.NOTE_FORK != 0 {
				l.wake()
			}
		}
	}
	if len(q.listeners) > 0 && !broken {
		return true
	}
	for _, listeners := range q.listeners {
		for l := range listeners {
			l.wake()
		}
	}
	q.listeners = nil
	_ = unix.Close(q.fd) // nothing was written
	return false
}

func (l *listener) wake() {
	select {
	case l.c <- struct{}{}:
	default:
	}
}
