package logview

import (
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/projector"
)

// Filter selects the events that pass every part of it that is set.
type Filter struct {
	Since, Until time.Time
	Servers      []string // names, or "scope/name"
	Scope        *string
	Run          string // the beginning of an id
	Instance     string // the beginning of an id
	// Dirs are spellings of one directory, in or below which a run or a server worked.
	Dirs  []string
	Kinds []events.Kind
}

// selects reports whether the filter leaves any event out.
func (f *Filter) selects() bool {
	return !f.Since.IsZero() || !f.Until.IsZero() || f.Scope != nil || f.Run+f.Instance != "" || len(f.Servers)+len(f.Dirs)+len(f.Kinds) > 0
}

// matcher applies a filter to events in the order of the log.
type matcher struct {
	*Filter
	// inDir holds the ids of the runs and instances that work in the directory, which
	// only their first event names.
	inDir map[string]bool
	ended []string // those of them that ended lately, oldest first
}

// maxEnded is how many ended ids are remembered for a cooldown or a kill recorded late.
const maxEnded = 1024

func newMatcher(f *Filter, before projector.View) *matcher {
	m := &matcher{Filter: f, inDir: map[string]bool{}}
	for _, run := range before.Runs {
		m.enter(string(run.ID), run.Dir)
	}
	for _, in := range slices.Concat(before.Active, before.Orphans) {
		m.enter(string(in.ID), in.Dir)
	}
	return m
}

func (m *matcher) match(e *events.Event) bool {
	return (len(m.Dirs) == 0 || m.followDir(e)) && // first, since it must see every event
		!e.Time.Before(m.Since) && (m.Until.IsZero() || !e.Time.After(m.Until)) &&
		(len(m.Kinds) == 0 || slices.Contains(m.Kinds, e.Kind)) &&
		(len(m.Servers) == 0 || slices.ContainsFunc(m.Servers, func(name string) bool { return names(name, e.Scope, e.Server) })) &&
		(m.Scope == nil || e.Server != "" && e.Scope == *m.Scope) &&
		(strings.HasPrefix(string(e.Run), m.Run) || strings.HasPrefix(string(e.By), m.Run)) &&
		strings.HasPrefix(string(e.Instance), m.Instance)
}

func names(name, scope, server string) bool {
	return name == server || scope != "" && name == scope+"/"+server
}

func (m *matcher) followDir(e *events.Event) bool {
	id := string(e.Instance)
	if id == "" {
		id = string(e.Run)
	}
	switch e.Kind {
	case events.RunStarted, events.SpawnRequested, events.Adopted:
		m.enter(id, e.Dir)
	case events.RunEnded, events.RunCrashed, events.SpawnFailed, events.Reaped:
		if m.inDir[id] {
			m.ended = append(m.ended, id)
		}
		if len(m.ended) > maxEnded {
			delete(m.inDir, m.ended[0])
			m.ended = m.ended[1:]
		}
	}
	return m.inDir[id] || m.inDir[string(e.Run)]
}

func (m *matcher) enter(id, dir string) {
	for _, root := range m.Dirs {
		if below, err := filepath.Rel(root, dir); err == nil && filepath.IsLocal(below) {
			m.inDir[id] = true
		}
	}
}
