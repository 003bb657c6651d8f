package catalogue

import (
	"maps"
	"slices"
	"strings"
)

// With [Catalogue.Widen], the folder or a variable stops counting once it has had three values with
// the same answers, and never one with others. So no list of terminals' variables has to be
// complete, and a new worktree is a hit. All else always counts.
const (
	enoughValues = 3
	// maxEvidence bounds the parts of one server that evidence is kept of.
	maxEvidence = 256
)

// evidence is what has been seen of one part.
type evidence struct {
	// Values has hashes of those with which the answers were the same.
	Values []string
	// Matters is set for good once they were not.
	Matters bool
}

func widenable(part string) bool {
	return part == partDirectory || strings.HasPrefix(part, "the variable ")
}

func (f *Facts) ignores(part string) bool {
	e := f.Evidence[part]
	return !e.Matters && len(e.Values) >= enoughValues
}

// Ignored lists the parts that have been seen not to matter.
func (f *Facts) Ignored() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(f.Evidence)), func(part string) bool { return !f.ignores(part) })
}

// Widen has the catalogue learn what does not matter, and believe an entry across that. It must
// come before any other use.
func (c *Catalogue) Widen() { c.widens = true }

// near returns the entries of the present circumstances. If accept does not like those, it
// returns the latest that it likes among those that differ only in what does not matter.
func (c *Catalogue) near(d *disk, accept func(entries) bool) entries {
	exact := c.entries(d)
	if !c.widens || accept(exact) {
		return exact
	}
	facts, _ := load[Facts](d, c.factsFile(d))
	if len(facts.Ignored()) == 0 {
		return exact
	}
	_, all := c.key(d)
	wanted := d.hashEach(all)
	for _, r := range facts.Recent {
		other, _ := load[entries](d, r.File)
		matters := slices.ContainsFunc(differingParts(wanted, other.Parts), func(part string) bool { return !facts.ignores(part) })
		if !matters && accept(other) {
			return other
		}
	}
	return exact
}

// weigh holds a fresh entry against those of the same client in other circumstances.
func (f *Facts) weigh(d *disk, here parts, fresh stored) {
	for _, r := range f.Recent {
		if r.Client != fresh.ClientHash {
			continue
		}
		other, _ := load[entries](d, r.File)
		i, differ := other.index(fresh.Key), differingParts(here, other.Parts)
		if i < 0 || other.Entries[i].doubt(d) != "" || slices.ContainsFunc(differ, func(part string) bool { return !widenable(part) }) {
			continue
		}
		same, telling := fresh.sameAnswers(other.Entries[i])
		for _, part := range differ {
			if telling {
				f.note(part, same, here[part], other.Parts[part])
			}
		}
	}
}

// sameAnswers compares what both have an answer to. That tells nothing unless it includes the tools.
func (s stored) sameAnswers(other stored) (same, telling bool) {
	same = true
	for method, answer := range s.Answers {
		if theirs, ok := other.Answers[method]; ok {
			same, telling = same && answer.Changes[0] == theirs.Changes[0], telling || method == Tools.Method
		}
	}
	return same, telling
}

func (f *Facts) note(part string, same bool, values ...string) {
	e, known := f.Evidence[part]
	if !known && len(f.Evidence) >= maxEvidence {
		return
	}
	e.Matters = e.Matters || !same
	for _, value := range values {
		if len(e.Values) < enoughValues && !slices.Contains(e.Values, value) {
			e.Values = append(e.Values, value)
		}
	}
	if f.Evidence == nil {
		f.Evidence = map[string]evidence{}
	}
	f.Evidence[part] = e
}
