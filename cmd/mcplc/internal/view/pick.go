package view

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/text"
)

// minPrefix keeps a mistyped name such as "db" from stopping whatever has such an id.
const minPrefix = 4

// ErrAmbiguous comes with all the instances that could be meant.
var ErrAmbiguous = errors.New("is ambiguous")

// Choice is what was typed.
type Choice struct {
	// Word is a server's name or the beginning of an instance's id, or empty for all.
	Word  string
	Scope *string
	All   bool
	// Dir, if set, decides among several owners of a name, if only one runs it in that folder.
	Dir string
}

// Chosen is the instances that a [Choice] means.
type Chosen []engine.InstanceStatus

// IDs returns their ids.
func (c Chosen) IDs() (ids []events.InstanceID) {
	for _, in := range c {
		ids = append(ids, in.ID)
	}
	return ids
}

// From returns the instances that are meant. A name wins over an id. Another host's
// instances are left out unless they are named, and so is a guarded gateway or client.
func (c Choice) From(status engine.Status) (Chosen, error) {
	all := filterInstances(slices.Concat(status.Active, status.Orphans, status.Dormant, status.Shared), func(in engine.InstanceStatus) bool {
		return c.Scope == nil || in.Scope == *c.Scope
	})
	if c.Word == "" {
		return filterInstances(all, func(in engine.InstanceStatus) bool {
			return in.Owner != engine.Foreign && (!in.Cleanup.Host || in.Abandoned)
		}), nil
	}
	if named := filterInstances(all, func(in engine.InstanceStatus) bool { return in.Server == c.Word }); len(named) > 0 {
		return c.among(named)
	}
	found := filterInstances(all, func(in engine.InstanceStatus) bool {
		return len(c.Word) >= minPrefix && strings.HasPrefix(string(in.ID), c.Word)
	})
	switch len(found) {
	case 0:
		return nil, fmt.Errorf("no running server is called %q; %s", c.Word, cmp.Or(text.Suggest(c.Word, Names(engine.Status{Active: all})), "see "+Hint("ps", engine.Filter{Scope: c.Scope})))
	case 1:
		return found, nil
	}
	return found, fmt.Errorf("the id %q %w; give more of it", c.Word, ErrAmbiguous)
}

// among chooses from the instances that have the name.
func (c Choice) among(named Chosen) (Chosen, error) {
	if c.All || named.ofOneOwner() {
		return named, nil
	}
	here := Chosen(filterInstances(named, func(in engine.InstanceStatus) bool { return in.Owner != engine.Foreign && sameFolder(in.Dir, c.Dir) }))
	if here.ofOneOwner() {
		return here, nil
	}
	return named, fmt.Errorf("%q %w, as several owners or scopes run it; give an id, or --all for every copy", c.Word, ErrAmbiguous)
}

func (c Chosen) ofOneOwner() bool {
	return len(c) > 0 && !slices.ContainsFunc(c, func(in engine.InstanceStatus) bool { return in.Run != c[0].Run || in.Scope != c[0].Scope })
}

func sameFolder(a, b string) bool {
	first, err := os.Stat(a)
	if err != nil {
		return false
	}
	second, err := os.Stat(b)
	return err == nil && os.SameFile(first, second)
}

func filterInstances(all []engine.InstanceStatus, keep func(engine.InstanceStatus) bool) []engine.InstanceStatus {
	return slices.DeleteFunc(slices.Clone(all), func(in engine.InstanceStatus) bool { return !keep(in) })
}

// Narrow leaves of a status the servers that a filter matches, and their runs.
func Narrow(status engine.Status, f engine.Filter) engine.Status {
	if f == (engine.Filter{}) {
		return status
	}
	matches := func(scope, server string) bool {
		return (f.Scope == nil || *f.Scope == scope) && (f.Server == "" || f.Server == server)
	}
	owners := map[events.RunID]bool{}
	for _, ledger := range []*[]engine.InstanceStatus{&status.Active, &status.Orphans, &status.Dormant, &status.Shared} {
		*ledger = filterInstances(*ledger, func(in engine.InstanceStatus) bool { return matches(in.Scope, in.Server) })
		for _, in := range *ledger {
			owners[in.Run] = true
		}
	}
	status.Runs = slices.DeleteFunc(slices.Clone(status.Runs), func(run engine.RunStatus) bool { return !owners[run.ID] })
	status.Cooldowns = slices.DeleteFunc(slices.Clone(status.Cooldowns), func(c engine.CooldownStatus) bool { return !matches(c.Scope, c.Server) })
	return status
}

// Hint quotes one of mcplc's commands, narrowed as the filter is.
func Hint(command string, f engine.Filter) string {
	return "'" + text.Command(append([]string{"mcplc", command}, text.ServerArgs(f.Scope, f.Server)...)...) + "'"
}

// Names lists the servers that have an open instance, or are dormant.
func Names(status engine.Status) (names []string) {
	for _, in := range slices.Concat(status.Active, status.Orphans, status.Dormant, status.Shared) {
		names = append(names, in.Server)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Abandoned lists the instances that a reap would take.
func Abandoned(status engine.Status) []engine.InstanceStatus {
	return filterInstances(slices.Concat(status.Orphans, status.Shared), func(in engine.InstanceStatus) bool { return in.Abandoned })
}

// DryRun says what a reap would end.
func DryRun(status engine.Status) (reapings []engine.Reaping) {
	for _, in := range Abandoned(status) {
		reapings = append(reapings, in.DryRun())
	}
	return reapings
}
