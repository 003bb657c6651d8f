package view

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/text"
	"github.com/mcplc/mcplc/store"
)

// LogFilter selects the events that pass every part of it that is set.
type LogFilter struct {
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
func (f *LogFilter) selects() bool {
	return !f.Since.IsZero() || !f.Until.IsZero() || f.Scope != nil || f.Run+f.Instance != "" || len(f.Servers)+len(f.Dirs)+len(f.Kinds) > 0
}

// matcher applies a filter to events in the order of the log.
type matcher struct {
	*LogFilter
	// inDir holds the ids of the runs and instances that work in the directory, which
	// only their first event names.
	inDir map[string]bool
	ended []string // those of them that ended lately, oldest first
}

// maxEnded is how many ended ids are remembered for a cooldown or a kill recorded late.
const maxEnded = 1024

func (m *matcher) match(e *events.Event) bool {
	inDir := true
	if len(m.Dirs) > 0 {
		inDir = m.followDir(e) // it must see every event
	}
	return inDir &&
		!e.Time.Before(m.Since) && (m.Until.IsZero() || !e.Time.After(m.Until)) &&
		(len(m.Kinds) == 0 || slices.Contains(m.Kinds, e.Kind)) &&
		(len(m.Servers) == 0 || slices.ContainsFunc(m.Servers, func(name string) bool { return namesServer(name, e.Scope, e.Server) })) &&
		(m.Scope == nil || e.Server != "" && e.Scope == *m.Scope) &&
		(strings.HasPrefix(string(e.Run), m.Run) || strings.HasPrefix(string(e.By), m.Run)) &&
		strings.HasPrefix(string(e.Instance), m.Instance)
}

func namesServer(name, scope, server string) bool {
	return name == server || scope != "" && name == scope+"/"+server
}

func (m *matcher) followDir(e *events.Event) bool {
	id := cmp.Or(string(e.Instance), string(e.Run))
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

// seenNames notes which of a filter's names a log has, to tell a typo from an empty result.
type seenNames struct {
	*LogFilter
	servers         map[[2]string]bool // scope and name
	kinds           map[events.Kind]bool
	runs, instances idPrefixMatches
}

func newSeenNames(f *LogFilter) *seenNames {
	return &seenNames{LogFilter: f, servers: map[[2]string]bool{}, kinds: map[events.Kind]bool{}}
}

// idPrefixMatches holds up to two of the ids that begin with the same letters.
type idPrefixMatches []string

func (p *idPrefixMatches) observe(id, beginning string) {
	if beginning != "" && len(*p) < 2 && strings.HasPrefix(id, beginning) && !slices.Contains(*p, id) {
		*p = append(*p, id)
	}
}

func (p idPrefixMatches) check(noun, beginning string) error {
	switch {
	case beginning == "" || len(p) == 1:
		return nil
	case len(p) == 0:
		return fmt.Errorf("the log has no %s whose id begins with %q", noun, beginning)
	}
	return fmt.Errorf("%s %q is ambiguous: both %s and %s begin with it; give more of the id", noun, beginning, p[0], p[1])
}

// checkNames returns an error if the filter names something that the log does not
// have, or an id that it has twice. It reads no further than it takes to know.
func (l *listing) checkNames(ctx context.Context) error {
	c := newSeenNames(&l.LogFilter)
	if c.complete() {
		return nil
	}
	checkpoint, err := l.ledgersBefore(ctx, l.origin.Seq)
	if err != nil {
		return err
	}
	for _, in := range slices.Concat(checkpoint.Active, checkpoint.Orphans) {
		c.observe(&events.Event{Run: in.Run, Instance: in.ID, Scope: in.Scope, Server: in.Server})
	}
	err = l.reader.Scan(ctx, 0, func(e *events.Event) error {
		isNew := c.observe(e)
		if isNew && c.complete() {
			return store.ErrStop
		}
		return nil
	})
	if errors.Is(err, store.ErrDamaged) { // the name may be in what was lost, and the listing will say what that is
		return nil
	}
	return cmp.Or(err, c.missing())
}

// observe reports whether the event was the first with one of the filter's names.
func (c *seenNames) observe(e *events.Event) bool {
	before := len(c.servers) + len(c.kinds)
	c.kinds[e.Kind] = true
	if e.Server != "" && (len(c.Servers) > 0 || c.Scope != nil) {
		c.servers[[2]string{e.Scope, e.Server}] = true
	}
	c.runs.observe(string(e.Run), c.Run)
	c.runs.observe(string(e.By), c.Run)
	c.instances.observe(string(e.Instance), c.Instance)
	return len(c.servers)+len(c.kinds) > before && (c.Scope != nil && e.Scope == *c.Scope || slices.Contains(c.Kinds, e.Kind) ||
		slices.ContainsFunc(c.Servers, func(name string) bool { return namesServer(name, e.Scope, e.Server) }))
}

// complete reports whether no further event could change the verdict.
func (c *seenNames) complete() bool { return c.Run == "" && c.Instance == "" && c.missing() == nil }

func (c *seenNames) missing() error {
	for _, kind := range c.Kinds {
		if !kind.Known() && !c.kinds[kind] {
			return unknownKind(kind)
		}
	}
	all := slices.Collect(maps.Keys(c.servers))
	for _, name := range c.Servers {
		if !slices.ContainsFunc(all, func(s [2]string) bool { return namesServer(name, s[0], s[1]) }) {
			return unknownName("server", name, all, 1)
		}
	}
	if c.Scope != nil && !slices.ContainsFunc(all, func(s [2]string) bool { return s[0] == *c.Scope }) {
		return unknownName("scope", *c.Scope, all, 0)
	}
	return cmp.Or(c.runs.check("run", c.Run), c.instances.check("instance", c.Instance))
}

func unknownName(noun, name string, servers [][2]string, part int) error {
	var known []string
	for _, s := range servers {
		known = append(known, s[part])
	}
	return fmt.Errorf("the log has no %s %q; %s", noun, name, cmp.Or(text.Suggest(name, known), "'mcplc explain' lists the servers"))
}

// ErrUnknownKind is matched by the error for a kind that neither this version nor the log has.
var ErrUnknownKind = errors.New("unknown kind")

func unknownKind(kind events.Kind) error {
	var known []string
	for _, k := range events.Kinds() {
		known = append(known, string(k))
	}
	return fmt.Errorf("%w %q; %s", ErrUnknownKind, kind, cmp.Or(text.Suggest(string(kind), known), "the kinds are "+strings.Join(known, ", ")))
}
