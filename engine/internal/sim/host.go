package sim

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/wait"
	"github.com/mcplc/mcplc/platform"
)

var errDead = errors.New("the process is dead")

// Host is the machine as one process sees it that runs the product: an owner, a reaper
// or a keeper. Goroutines cannot be killed, so those of a dead host run on, but see an
// empty machine and change nothing.
type Host struct {
	m    *Machine
	self *process
	// fuse counts the steps until it is killed, if it is positive.
	fuse    int
	closing bool
	bell    chan struct{}
	// groups holds when it last read a member of a tree in each process group.
	groups map[int]time.Duration
	// sent lists the signals that it owes the log.
	sent []sending
	// Settle is how its keepers record their accounts.
	Settle func(*Host, platform.Account)
}

// Launch starts a host from the shell, to be killed at its nth step if n is positive.
func (m *Machine) Launch(n int) (h *Host) {
	m.locked(func() {
		p := m.fork(m.shell, "host")
		p.group = p
		h = m.newHost(p)
		h.fuse = n
	})
	return h
}

func (m *Machine) newHost(p *process) *Host {
	p.host = &Host{m: m, self: p, groups: map[int]time.Duration{}}
	return p.host
}

func (h *Host) String() string { return h.self.String() }

// Dead reports whether the host has ended.
func (h *Host) Dead() bool { return wait.Closed(h.self.gone) }

// Crash kills the host.
func (h *Host) Crash() { h.m.locked(h.crash) }

// Exit ends the host in good order.
func (h *Host) Exit() { h.m.locked(func() { h.m.exit(h.self, "") }) }

func (h *Host) crash() {
	if h.Dead() {
		return
	}
	if in := h.self.keeps; in != nil {
		in.kept = false
		h.m.tally["keeper killed"]++
	} else {
		h.m.tally["host killed"]++
	}
	h.m.exit(h.self, events.SIGKILL)
}

// act is a step of the host. It runs do with the machine locked, unless the host is dead.
func (h *Host) act(do func()) (alive bool) {
	h.m.mu.Lock()
	defer h.m.mu.Unlock()
	h.fuse--
	if h.fuse == 0 {
		h.crash()
	}
	alive = !h.Dead()
	if alive {
		do()
	}
	return alive
}

// slowly is act after a moment, in which all else moves on. Its caller must hold no
// mutex, since the clock stands still while a goroutine waits for one.
func (h *Host) slowly(do func()) (alive bool) {
	var delay time.Duration
	h.act(func() { delay = h.m.moment() })
	time.Sleep(delay)
	var resumed chan struct{}
	h.m.locked(func() { resumed = h.self.resumed })
	if resumed != nil {
		select {
		case <-resumed:
		case <-h.self.gone:
		}
	}
	return h.act(do)
}

// Listen calls rung after each ring of the host's bell. Some hosts have none, as an older version has not.
func (h *Host) Listen(rung func()) (stop func()) {
	bell, stopped := make(chan struct{}, 1), make(chan struct{})
	h.act(func() {
		if h.m.chance(70) {
			h.bell = bell
		}
	})
	var listening sync.WaitGroup
	listening.Go(func() {
		for {
			select {
			case <-bell:
				rung()
			case <-stopped:
				return
			}
		}
	})
	return func() {
		close(stopped)
		listening.Wait()
	}
}

// Ring rings the bell of a run's owner, and reports whether it has one.
func (h *Host) Ring(run events.RunID) (heard bool) {
	h.act(func() { heard = h.m.ring(run) })
	return heard
}

func (m *Machine) ring(run events.RunID) bool {
	owner := m.runs[run]
	if owner.bell == nil || owner.Dead() {
		return false
	}
	m.tally["bell rung"]++
	select {
	case owner.bell <- struct{}{}:
	default:
	}
	return true
}

// Uptime is the time since boot.
func (h *Host) Uptime() time.Duration { return h.m.Uptime() }

// NewID returns an id for a run or an instance.
func (h *Host) NewID() (id string) {
	h.m.locked(func() {
		h.m.ids++
		id = fmt.Sprint("id", h.m.ids)
		h.m.runs[events.RunID(id)] = h
	})
	return id
}

// Watch reports the end of a process.
func (h *Host) Watch(ctx context.Context, id events.Identity) <-chan platform.Status {
	ended := make(chan platform.Status, 1)
	var p *process
	h.act(func() { p = h.m.byPID(id.PID) })
	go func() {
		var err error
		if p != nil && p.Same(id) {
			err = handle{h: h, p: p}.Await(ctx)
		}
		if err == nil {
			ended <- platform.Status{}
		}
	}()
	return ended
}

type lock struct {
	holder *Host
	freed  chan struct{}
}

func (l *lock) held() bool { return !wait.Closed(l.freed) && !l.holder.Dead() }

// Lock takes a named lock, which dies with the host.
func (h *Host) Lock(ctx context.Context, name string) (unlock func(remove bool), err error) {
	mine := &lock{h, make(chan struct{})}
	for {
		var other *lock
		alive := h.slowly(func() {
			other = h.m.locks[name]
			if other == nil || !other.held() {
				h.m.locks[name], other = mine, nil
			}
		})
		if !alive {
			return nil, errDead
		} else if other == nil {
			break
		}
		select {
		case <-other.freed:
		case <-other.holder.self.gone:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return func(remove bool) {
		lives := h.slowly(func() { close(mine.freed) })
		if lives && remove {
			h.RemoveLock(name)
		}
	}, nil
}

// Held reports whether a lock is held.
func (h *Host) Held(name string) (held bool, err error) {
	err = fs.ErrNotExist
	h.act(func() {
		if l := h.m.locks[name]; l != nil {
			held, err = l.held(), nil
		}
	})
	return held, err
}

// RemoveLock deletes a lock's file.
func (h *Host) RemoveLock(name string) { h.slowly(func() { delete(h.m.locks, name) }) }
