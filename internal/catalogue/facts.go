package catalogue

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// maxRecent bounds the entries that a miss is compared with.
const maxRecent = 64

// Facts is what is known of one name in one scope, across all its entries. It is one small file.
type Facts struct {
	Name, Scope string
	// Hits counts the sessions that got their tools without a start, and Misses the others.
	Hits, Misses int
	// Streak counts the latest misses in a row. A server that must run from the start has none.
	Streak int
	// LastMiss is the reason of the miss at LastMissed.
	LastMiss   string
	LastMissed time.Time

	// Recent are the entries that were stored last, newest first.
	Recent []recent
	// Written are the source files that changed during the last start, and Own those of them that
	// the server is taken to write itself. Both are sorted hashes of paths.
	Written, Own []uint64
	// Evidence says, by part of the circumstances, whether that has mattered.
	Evidence map[string]evidence
}

// recent is an entry's file, and a hash of its client's name.
type recent struct{ File, Client string }

func (f *Facts) remember(r recent) {
	f.Recent = slices.Insert(slices.DeleteFunc(f.Recent, func(old recent) bool { return old == r }), 0, r)
	f.Recent = f.Recent[:min(len(f.Recent), maxRecent)]
}

// KeepsMissing reports whether the last three sessions were misses.
func (f Facts) KeepsMissing() bool { return f.Streak >= 3 }

func (c *Catalogue) factsFile(d *disk) string {
	return d.name(serversFolder, fmt.Sprintf("%q %q", c.server.Scope, c.server.Name))
}

// updateFacts also keeps other writers from the server's entries meanwhile.
func (c *Catalogue) updateFacts(d *disk, change func(*Facts) error) error {
	defer d.account(maxBytes)
	return update(d, c.factsFile(d), func(f *Facts) error {
		f.Name, f.Scope = c.server.Name, c.server.Scope
		return change(f)
	})
}

// Count records how a session got its tools: from the catalogue if miss is empty, or else from a
// start for that reason.
func (c *Catalogue) Count(miss string) {
	_ = c.updateFacts(openDisk(c.dir), func(f *Facts) error { // a count may be lost
		if miss == "" {
			f.Hits++
			f.Streak = 0
			return nil
		}
		f.Misses++
		f.LastMiss, f.LastMissed = miss, time.Now()
		f.Streak++
		if strings.HasPrefix(miss, runsFromStart) {
			f.Streak = 0
		}
		return nil
	})
}

// difference names the least difference from the recent entries of a client, or of any if it is nil.
func (c *Catalogue) difference(d *disk, client *Client) string {
	const named, absent = 3, "it is not in the catalogue"
	facts, _ := load[Facts](d, c.factsFile(d))
	file, all := c.key(d)
	wanted, own, name := d.hashEach(all), parts{}, ""
	if client != nil {
		own, name = d.hashEach(client.parts()), d.hash(client.Name)
	}
	var least []string
	// Of two differences that are as long, that in the same directory is what has changed.
	weight := func(differ []string) int {
		if slices.Contains(differ, partDirectory) {
			return 2*len(differ) + 1
		}
		return 2 * len(differ)
	}
	for _, r := range append([]recent{{file, name}}, facts.Recent...) {
		if client != nil && r.Client != name {
			continue
		}
		stored, _ := load[entries](d, r.File)
		for _, e := range stored.Entries {
			differ := differingParts(wanted, stored.Parts)
			if client != nil {
				differ = append(differ, differingParts(own, e.Parts)...)
			}
			if (client == nil || e.ClientHash == name) && len(differ) > 0 && (least == nil || weight(differ) < weight(least)) {
				least = differ
			}
		}
	}
	slices.Sort(least)
	switch {
	case least == nil && exists(d.path(file)) && len(c.entries(d).Entries) == 0:
		return damaged
	case least == nil && (client == nil || !slices.ContainsFunc(facts.Recent, func(r recent) bool { return r.Client != name })):
		return absent
	case least == nil:
		return absent + " for this client"
	case len(least) > named && client == nil:
		return absent + " for this environment" // the nearest is likely to be another client's
	case len(least) > named:
		least = append(least[:named], fmt.Sprint("and ", len(least)-named, " more"))
	}
	return "its catalogue entry differs in " + strings.Join(least, ", ")
}

func differingParts(a, b parts) (names []string) {
	for name, value := range a {
		if b[name] != value {
			names = append(names, name)
		}
	}
	for name := range b {
		if _, ok := a[name]; !ok {
			names = append(names, name)
		}
	}
	return names
}
