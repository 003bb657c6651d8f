package view

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/stderrlog"
)

// StderrLine is a line of stderr, with whose it is.
type StderrLine struct {
	stderrlog.Line
	Instance events.InstanceID `json:"instance"`
	Scope    string            `json:"scope,omitempty"`
	Server   string            `json:"server"`
}

// Files reads the lines beside the log of a server's instances, those that start later
// included, or of one.
type Files struct {
	Dir stderrlog.Dir
	// Word is a name, scope/name, or the beginning of an id. A name goes before an id, and
	// nothing stands for every server.
	Word  string
	Scope *string

	known  map[events.InstanceID]*instance
	byName bool
}

type instance struct {
	stderrlog.Note
	reader *stderrlog.Reader // nil unless it is meant
	calls  uint64            // the number of the last that was read
}

// Found reports whether any instance that is meant has files.
func (v *Files) Found() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(v.known)), func(in *instance) bool { return in.reader != nil })
}

// Stderr returns the lines that were added since the last call, in the order of their times.
func (v *Files) Stderr() (lines []StderrLine, err error) {
	err = v.read(func(id events.InstanceID, in *instance, added []stderrlog.Line) {
		for _, line := range added {
			lines = append(lines, StderrLine{line, id, in.Scope, in.Server})
		}
	})
	slices.SortStableFunc(lines, func(a, b StderrLine) int { return cmp.Or(a.Time.Compare(b.Time), cmp.Compare(a.Instance, b.Instance)) })
	return lines, err
}

// read visits each instance that is meant, with its new lines.
func (v *Files) read(visit func(events.InstanceID, *instance, []stderrlog.Line)) error {
	files, err := v.Dir.Instances()
	if err != nil {
		return err
	}
	if err := v.choose(files); err != nil {
		return err
	}
	for id, in := range v.known {
		if in.reader == nil {
			continue
		}
		added, err := in.reader.Next(files[id])
		if err != nil {
			return err
		}
		visit(id, in, added)
	}
	return nil
}

func (v *Files) choose(files map[events.InstanceID]stderrlog.Parts) error {
	if v.known == nil {
		v.known = map[events.InstanceID]*instance{}
	}
	maps.DeleteFunc(v.known, func(id events.InstanceID, _ *instance) bool { _, kept := files[id]; return !kept })
	var byID []events.InstanceID
	for id := range files {
		if v.known[id] != nil {
			continue
		}
		note, noted := v.Dir.Note(id)
		hasID := len(v.Word) >= minPrefix && strings.HasPrefix(string(id), strings.ToLower(v.Word))
		if !noted && !hasID {
			continue // its note may be on its way
		}
		in := &instance{Note: note}
		v.known[id] = in
		switch {
		case v.Scope != nil && *v.Scope != in.Scope:
		case v.Word == "" || in.Server == v.Word || in.Scope != "" && in.Scope+"/"+in.Server == v.Word:
			in.reader, v.byName = v.Dir.NewReader(id), true
		case hasID:
			byID = append(byID, id)
		}
	}
	switch {
	case v.byName || len(byID) == 0 || v.Found():
	case len(byID) == 1:
		v.known[byID[0]].reader = v.Dir.NewReader(byID[0])
	default:
		slices.Sort(byID)
		return fmt.Errorf("%q is ambiguous: %d ids begin with it, such as %s and %s; give more of the id", v.Word, len(byID), byID[0], byID[1])
	}
	return nil
}
