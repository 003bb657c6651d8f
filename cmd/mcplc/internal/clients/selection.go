package clients

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/mcplc/mcplc/internal/text"
)

// Selection says which servers an edit is for. An empty list rules nothing out.
type Selection struct {
	Servers, Except, Clients []string
}

// ErrClientHasNoServer is the one error of [Selection.Choose] that is no mistake in the call.
var ErrClientHasNoServer = errors.New("found no server")

// Validate checks the names of the clients.
func (sel Selection) Validate() error {
	for _, name := range sel.Clients {
		if known := Names(); !slices.Contains(known, name) {
			return fmt.Errorf("no client is named %q; %s", name, suggest(name, "clients", known))
		}
	}
	return nil
}

// Choose excludes the servers that the selection rules out, and drops the files that have
// no others. A name that matches nothing is an error: it is likely a typo.
func (sel Selection) Choose(files []*File) (chosen []*File, _ error) {
	var serverNames, clientNames, labels []string
	for _, file := range files {
		some := false
		for i := range file.Servers {
			s := &file.Servers[i]
			clientNames = append(clientNames, s.Client())
			s.Excluded = len(sel.Clients) > 0 && !slices.Contains(sel.Clients, s.Client())
			if s.Excluded {
				continue
			}
			serverNames = append(serverNames, s.Name)
			labels = append(labels, s.Label())
			matches := func(name string) bool { return name == s.Name || name == s.Label() }
			s.Excluded = len(sel.Servers) > 0 && !slices.ContainsFunc(sel.Servers, matches) || slices.ContainsFunc(sel.Except, matches)
			some = some || !s.Excluded
		}
		if some {
			chosen = append(chosen, file)
		}
	}
	for _, name := range sel.Clients {
		if !slices.Contains(clientNames, name) {
			return nil, fmt.Errorf("%w of %s; name its file, without --client", ErrClientHasNoServer, name)
		}
	}
	for _, name := range slices.Concat(sel.Servers, sel.Except) {
		if !slices.Contains(serverNames, name) && !slices.Contains(labels, name) {
			return nil, fmt.Errorf("no server is named %q; %s", name, suggest(name, "servers", serverNames))
		}
	}
	if len(chosen) == 0 && len(files) > 0 {
		return nil, errors.New("--except leaves no server to change")
	}
	return chosen, nil
}

// suggest offers the names that are near a wrong one, or else the first few.
func suggest(wrong, plural string, names []string) string {
	const most = 30
	if hint := text.Suggest(wrong, names); hint != "" {
		return hint
	}
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	if len(names) > most {
		names = append(names[:most], "and more")
	}
	return "the " + plural + " are: " + cmp.Or(strings.Join(names, ", "), "none")
}
