package tree

import (
	"context"
	"maps"
	"slices"
	"time"
)

const (
	firstSample = 25 * time.Millisecond
	samplePause = 2 * time.Second
	newborns    = 3
)

// sheltering is a [Box] that kills what is in it when its owner dies, unless it is
// told that it holds something spared.
type sheltering interface{ Shelter(on bool) }

// Watch samples the tree until ctx ends: often at first, while launchers fork, then
// every two seconds, and after any fork that the system announces. It passes each
// complete sample to seen.
func (t *Tree) Watch(ctx context.Context, seen func(Members)) {
	pause := firstSample
	timer := time.NewTimer(pause)
	defer timer.Stop()
	forks := newForks(t.table)
	defer forks.follow(nil)
	forks.follow(Members{{Info: Info{Identity: t.claim.Leader.Identity}}})
	sample := func() {
		if s, err := t.survey(t.glance); err == nil {
			forks.follow(s.members.targets())
			if box, ok := s.box.(sheltering); ok {
				box.Shelter(len(s.members.spared()) > 0)
			}
			seen(s.members.alive())
		}
	}
	for {
		select {
		case <-ctx.Done():
			return
		case <-forks.next():
			forks.samples++
			sample()
			continue
		case <-timer.C:
			forks.samples = 0
			sample()
		}
		if pause *= 2; pause < samplePause {
			timer.Reset(pause)
		} else {
			// Trees that keep to one beat share their wake-ups and their scans.
			pause = samplePause
			timer.Reset(samplePause - time.Duration(time.Now().UnixNano())%samplePause)
		}
	}
}

func (t *Tree) glance(s *survey) (*Census, error) {
	if s.box != nil {
		return NewCensus(0, nil), nil
	}
	roots := slices.Collect(maps.Keys(t.known))
	if s.keeper.PID != 0 {
		roots = append(roots, s.keeper.PID)
	}
	census, err := t.table.Glance(roots, s.adoptingKeeper(), t.glanced[0])
	if err == nil {
		t.glanced = [2]int{t.glanced[1], census.newest}
	}
	return census, err
}

// newborn lists the last few processes to be born, quickly enough to catch one that
// lives only until its next fork.
func (t *Tree) newborn(*survey) (*Census, error) {
	var found []Info
	newest := t.table.Newest()
	for pid := newest; pid > max(1, newest-newborns); pid-- {
		if p, err := Lookup(t.table, pid); err == nil {
			found = append(found, p)
		}
	}
	return NewCensus(newest, found), nil
}
