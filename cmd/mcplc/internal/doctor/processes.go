package doctor

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/catalogue"
	"github.com/mcplc/mcplc/internal/text"
	"github.com/mcplc/mcplc/platform"
)

// Leak is a server that mcplc did not start, and whose client is gone.
type Leak struct {
	Server string          `json:"server"`
	File   string          `json:"file"`
	Leader events.Identity `json:"leader"`
	// Processes would be ended, and Spared would stay.
	Processes []events.Process `json:"processes"`
	Spared    []events.Process `json:"spared,omitempty"`
	Memory    uint64           `json:"memory_bytes"`
	Evidence  string           `json:"evidence"`
	// Spare has the --spare globs of the entries that it matches.
	Spare []string `json:"-"`
}

// usage is the memory of an entry's running copies.
type usage struct {
	copies   int
	all, npx uint64
}

// lookAtProcesses sorts the running copies into leaks, which need evidence, and the rest,
// which show what could be saved. What the ledgers have is never a leak.
func (r *Report) lookAtProcesses(entries []entry, recorded map[int]bool, complete bool) {
	var commands []serverCommand
	for _, e := range entries {
		commands = append(commands, e.command)
	}
	trees, blind := findLeaks(commands)
	if errUnsupported != nil {
		blind = errUnsupported
	} else if !complete {
		blind = errors.New("the log cannot tell which processes are mcplc's own")
	}
	if blind != nil {
		r.note(Finding{Kind: Unchecked, Message: "no leak is listed: " + blind.Error()})
	}
	table, used := platform.Local(), make([]usage, len(entries))
	for _, tree := range trees {
		var spare []string
		for _, i := range tree.Commands {
			spare = append(spare, entries[i].flag("--spare")...)
		}
		members, spared, err := leakMembers(tree.Leader, spare)
		own := recorded[tree.Leader.PID]
		for _, m := range members {
			own = own || recorded[m.PID]
		}
		// Of the entries with this command, prefer one that is wrapped as the copy is.
		i := tree.Commands[max(0, slices.IndexFunc(tree.Commands, func(i int) bool { return entries[i].Enabled && entries[i].Wrapped == own }))]
		e, evidence := entries[i], ""
		if err == nil && !own && blind == nil {
			evidence, err = judgeLeak(tree.Leader, members)
		}
		switch {
		case evidence != "":
			r.leak(Leak{e.name(), e.file, tree.Leader.Identity, members.Processes(), spared.Processes(), members.Footprint(table), evidence, spare})
		case err != nil && !errors.Is(err, errInUse):
			r.note(Finding{Kind: LeftAlone, Server: e.Label(), Message: "a process with its command is left alone: " + err.Error()})
		default:
			used[i].copies++
			used[i].all += members.Footprint(table)
			if len(members) > 1 && isNpx(table.Program(tree.Leader.PID).Args) {
				used[i].npx += members[:1].Footprint(table)
			}
		}
	}
	r.noteSavings(entries, used)
}

func (r *Report) leak(leak Leak) {
	r.Leaks = append(r.Leaks, leak)
	message := fmt.Sprintf("leaked, with %s in %s: %s", size(leak.Memory), list(leak.Processes), leak.Evidence)
	if len(leak.Spared) > 0 {
		message += "; spared: " + list(leak.Spared)
	}
	r.find(Finding{Kind: Leaked, Server: leak.Server, Message: message, Fix: "mcplc doctor --end-leaks", Memory: leak.Memory})
}

func list(processes []events.Process) string {
	var words []string
	for _, p := range processes {
		words = append(words, fmt.Sprintf("pid %d (%s)", p.PID, p.Name))
	}
	return strings.Join(words, ", ")
}

// noteSavings gives a figure only for what it could measure.
func (r *Report) noteSavings(entries []entry, used []usage) {
	records := catalogue.All(r.Log.Dir)
	unmeasured := 0
	for i, e := range entries {
		if !e.Enabled || e.NoWrap != nil || e.refusal != nil {
			continue
		}
		_, flags := e.Wrapper()
		lazy := slices.Contains(flags, "--lazy") || slices.Contains(flags, "--lazy=true") || e.Auto()
		eager := slices.ContainsFunc(records, func(record catalogue.Record) bool { return record.Name == e.name() && record.Eager != "" })
		switch u := used[i]; {
		case lazy || eager:
		case u.copies == 0:
			unmeasured++
		default:
			f := e.finding(Lazy, fmt.Sprintf("--auto would save up to %s, the memory of %s, until the first call",
				size(u.all), text.Count(u.copies, "running copy")), e.wrap("--auto"))
			f.Memory = u.all
			r.note(f)
		}
		r.noteRunner(e, used[i].npx)
	}
	if unmeasured > 0 {
		r.note(Finding{Kind: Lazy, Fix: "mcplc wrap --auto", Message: text.Count(unmeasured, "server") +
			" could wait for the first call; look again while the client runs to see what that saves"})
	}
}
