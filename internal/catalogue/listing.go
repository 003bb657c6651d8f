package catalogue

import (
	"cmp"
	"errors"
	"maps"
	"os"
	"slices"
	"strings"
	"time"
)

// Record is an entry as a person is shown it.
type Record struct {
	Name, Scope, Client, Dir string
	Learned                  time.Time
	// Eager, if set, says why the server runs from the start. There is no Entry then.
	Eager string
	Entry Entry
	// Tools is the length of its list of tools.
	Tools int
}

// Known is one name in one scope, with its entries, newest first.
type Known struct {
	Facts
	Records []Record
}

// Servers returns all that a state directory knows, by name and scope.
func Servers(stateDir string) []Known {
	d, servers := openDisk(stateDir), map[[2]string]Known{}
	for _, name := range d.list(serversFolder) {
		if f, ok := load[Facts](d, name); ok {
			servers[[2]string{f.Name, f.Scope}] = Known{Facts: f}
		}
	}
	for _, r := range All(stateDir) {
		k := servers[[2]string{r.Name, r.Scope}]
		k.Name, k.Scope, k.Records = r.Name, r.Scope, append(k.Records, r)
		servers[[2]string{r.Name, r.Scope}] = k
	}
	return slices.SortedFunc(maps.Values(servers), func(a, b Known) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Scope, b.Scope)) })
}

// All returns the entries of a state directory that are believed, newest first.
func All(stateDir string) (all []Record) {
	d, answers, tools := openDisk(stateDir), map[string]Answer{}, map[string]int{}
	for _, file := range d.list(entriesFolder) {
		found, _ := load[entries](d, file)
		for _, s := range found.Entries {
			r := Record{Name: found.Name, Scope: found.Scope, Client: s.Client, Dir: found.Dir, Learned: s.Learned, Eager: s.Eager}
			if found.eager() != "" {
				r.Eager = found.Eager
				all = append(all, r)
				break
			}
			whole := s.doubt(d) == ""
			if whole && r.Eager == "" {
				r.Entry, whole = s.entry(d, answers)
			}
			if whole {
				list := s.Answers[Tools.Method].File
				if _, counted := tools[list]; !counted && r.Eager == "" {
					tools[list] = len(Tools.Items(r.Entry.Answers[Tools.Method]))
				}
				r.Tools = tools[list]
				all = append(all, r)
			}
		}
	}
	slices.SortFunc(all, func(a, b Record) int { return b.Learned.Compare(a.Learned) })
	return all
}

// Clear removes the entries and facts of the chosen servers, and the answers that no other entry has.
func Clear(stateDir string, chosen func(name, scope string) bool) (err error) {
	d, needed := openDisk(stateDir), map[string]bool{}
	remove := func(file string) {
		failure := os.Remove(d.path(file))
		if !errors.Is(failure, os.ErrNotExist) {
			err = errors.Join(err, failure)
		}
	}
	for _, file := range d.list(entriesFolder) {
		found, ok := load[entries](d, file)
		goes := ok && chosen(found.Name, found.Scope)
		if goes {
			remove(file)
		}
		for _, s := range found.Entries {
			for _, r := range s.Answers {
				needed[r.File] = needed[r.File] || !goes
			}
		}
	}
	for _, file := range d.list(serversFolder) {
		if f, ok := load[Facts](d, file); ok && chosen(f.Name, f.Scope) {
			remove(file)
		}
	}
	for _, file := range d.list(answersFolder) {
		if !needed[file] && !strings.HasSuffix(file, ".tmp") {
			remove(file)
		}
	}
	return err
}
