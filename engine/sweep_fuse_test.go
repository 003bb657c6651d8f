//go:build linux

package engine

import (
	"context"
	"fmt"
	"io"
	"strings"
	"sync"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/platform"
	"github.com/mcplc/mcplc/store"
)

// fusedSystem is the real machine, with a boundary on either side of every effect.
type fusedSystem struct {
	system
	*fuse
	ids int
}

// newID gives the instance, which comes after the run, the id that the test chose.
func (s *fusedSystem) newID() string {
	s.ids++
	if s.ids == 2 {
		return string(s.part.Instance)
	}
	return s.system.newID()
}

func (s *fusedSystem) table() platform.Table { return fusedTable{s.system.table(), s.fuse} }

func (s *fusedSystem) prepare(plan platform.Plan) (platform.Child, error) {
	defer s.around("prepare")()
	child, err := s.system.prepare(plan)
	return fusedChild{child, s.fuse}, err
}

func lockKind(name string) string {
	kind, _, _ := strings.Cut(name, "-")
	return kind
}

func (s *fusedSystem) lock(ctx context.Context, name string) (func(bool), error) {
	defer s.around("lock " + lockKind(name))()
	unlock, err := s.system.lock(ctx, name)
	return func(remove bool) {
		defer s.around("unlock " + lockKind(name))()
		unlock(remove)
	}, err
}

func (s *fusedSystem) removeLock(name string) {
	defer s.around("remove lock")()
	s.system.removeLock(name)
}

func (s *fusedSystem) key(ctx context.Context) ([]byte, error) {
	defer s.around("key")()
	return s.system.key(ctx)
}

func (s *fusedSystem) tidy(inUse map[string]bool) {
	defer s.around("tidy")()
	s.system.tidy(inUse)
}

type fusedTable struct {
	platform.Table
	*fuse
}

func (t fusedTable) Pin(pid int) (platform.Handle, error) {
	h, err := t.Table.Pin(pid)
	return fusedHandle{h, t.fuse}, err
}

func (t fusedTable) KillGroup(pgid int) error {
	defer t.around("group kill")()
	return t.Table.KillGroup(pgid)
}

func (fusedTable) Box(name string) platform.Box {
	panic("the sweep has no cgroups, yet looks for " + name)
}

type fusedHandle struct {
	platform.Handle
	*fuse
}

func (h fusedHandle) Signal(sig events.Signal) error {
	defer h.around(string(sig))()
	return h.Handle.Signal(sig)
}

type fusedChild struct {
	platform.Child
	*fuse
}

func (c fusedChild) Start(ctx context.Context, order platform.Order) (*platform.Leader, error) {
	defer c.around("start")()
	leader, err := c.Child.Start(ctx, order)
	if err == nil {
		leader.Stdin = fusedStdin{leader.Stdin, c.fuse}
	}
	return leader, err
}

func (c fusedChild) Release() {
	defer c.around("release")()
	c.Child.Release()
}

type fusedStdin struct {
	io.WriteCloser
	*fuse
}

func (in fusedStdin) Close() error {
	defer in.around("close stdin")()
	return in.WriteCloser.Close()
}

// fusedJournal is the real log. The boundary before an append lies inside its
// transaction, and the one after it before the engine hears of the commit.
type fusedJournal struct {
	journal
	*fuse
	posts sync.WaitGroup
}

func (j *fusedJournal) noting(emit store.Emit, emitted *[]events.Event) store.Emit {
	*emitted = nil
	return func(e events.Event) {
		j.pass("before append " + string(e.Kind))
		emit(e)
		*emitted = append(*emitted, e)
	}
}

func (j *fusedJournal) acknowledge(emitted []events.Event) {
	for _, e := range emitted {
		fmt.Println("ack", receipt(e))
	}
	for _, e := range emitted {
		j.pass("after append " + string(e.Kind))
	}
}

func (j *fusedJournal) Update(ctx context.Context, decide func(store.Emit) error) error {
	var emitted []events.Event
	err := j.journal.Update(ctx, func(emit store.Emit) error { return decide(j.noting(emit, &emitted)) })
	if err == nil {
		j.acknowledge(emitted)
	}
	return err
}

func (j *fusedJournal) Post(decide func(store.Emit)) <-chan error {
	var emitted []events.Event
	posted, result := j.journal.Post(func(emit store.Emit) { decide(j.noting(emit, &emitted)) }), make(chan error, 1)
	j.posts.Go(func() {
		err := <-posted
		if err == nil {
			j.acknowledge(emitted)
		}
		result <- err
	})
	return result
}

func (j *fusedJournal) Close() error {
	defer j.posts.Wait()
	return j.journal.Close()
}
