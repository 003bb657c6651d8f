package clients

import (
	"errors"
	"slices"

	"github.com/mcplc/mcplc/cmd/mcplc/internal/clients/syntax"
)

// Outcome is what a change does to one entry.
type Outcome string

// The outcomes.
const (
	Wrapped   Outcome = "wrapped"
	Updated   Outcome = "updated" // it was wrapped with other flags or another binary
	Unwrapped Outcome = "unwrapped"
	Unchanged Outcome = "unchanged" // it is remote, excluded, or already as wanted
	Refused   Outcome = "refused"
)

// Result is the outcome for one server.
type Result struct {
	Server  *Server
	Outcome Outcome
	Reason  error // for a refusal

	edits   []syntax.Edit
	wrapper []string // what the edits are to leave before the server's command
	// surprises are warnings that come of the wrapping's flags.
	surprises []string
}

// Change is a new text for a file, which nothing has written yet.
type Change struct {
	File    *File
	Results []Result // one for each of the file's servers

	after *File
}

var errUnsafe = errors.New("it is written in a form that mcplc cannot edit without changing something else; write its command and args on plain lines of their own")

// Wrap plans to put mcplc in front of every stdio server, disabled ones too.
func (f *File) Wrap(w Wrapping) *Change {
	usuallyAuto := f.allAuto()
	return f.plan(func(r *Result) {
		s := r.Server
		switch {
		case s.NoWrap != nil:
			if !s.Wrapped { // if it is, then by hand, and perhaps with a container's mcplc
				r.Reason = s.NoWrap
			}
		case s.Wrapped && s.wrapper == nil:
			if w.ChangesFlags() {
				r.Reason = errNoDashes
			}
		case s.Wrapped:
			if wrapper := w.wrapper(s, usuallyAuto); !slices.Equal(wrapper, s.wrapper) {
				r.Outcome, r.wrapper = Updated, wrapper
				r.edits, r.Reason = f.rewrapEdits(s, wrapper)
			}
		default:
			r.Reason = f.checkCommand(s)
			if r.Reason == nil {
				r.Outcome, r.wrapper = Wrapped, w.wrapper(s, usuallyAuto)
				r.edits, r.Reason = f.wrapEdits(s, r.wrapper)
			}
		}
		if r.Reason == nil && r.edits != nil {
			r.Reason = checkNotSplit(s, r.wrapper[0])
		}
		if s.NoWrap == nil {
			r.surprises = w.surprises(*r)
		}
	})
}

// Unwrap plans to take mcplc out of every entry.
func (f *File) Unwrap() *Change {
	c := f.plan(func(r *Result) {
		if r.Server.Wrapped {
			r.Outcome, r.wrapper = Unwrapped, nil
			r.edits, r.Reason = f.unwrapEdits(r.Server)
		}
	})
	for i, r := range c.Results {
		if errors.Is(r.Reason, errUnknownEntry) { // with no command, it cannot be wrapped
			c.Results[i] = unchangedResult(r.Server, nil)
		}
	}
	return c
}

// Empty reports whether the file would stay as it is.
func (c *Change) Empty() bool { return c.after.doc.Text == c.File.doc.Text }

// WrapsWith reports whether a server that the change covers ends up wrapped with --auto, or without.
func (c *Change) WrapsWith(auto bool) bool {
	return slices.ContainsFunc(c.Results, func(r Result) bool {
		return !r.Server.Excluded && r.Server.NoWrap == nil && r.Outcome != Refused && r.wrapper != nil && hasAuto(r.wrapper) == auto
	})
}

func (f *File) plan(decide func(*Result)) *Change {
	results := make([]Result, len(f.Servers))
	for i := range results {
		r := &results[i]
		if f.Servers[i].Excluded {
			*r = unchangedResult(&f.Servers[i], nil)
			continue
		}
		*r = unchangedResult(&f.Servers[i], f.Servers[i].Problem)
		if r.Reason == nil && r.Server.Transport == Stdio {
			decide(r)
			if r.Reason != nil {
				*r = unchangedResult(r.Server, r.Reason)
			}
		}
	}
	if after, ok := f.applyChecked(results); ok {
		return &Change{f, results, after}
	}
	// Some entry's edits do harm. Take the entries in one at a time to find out whose.
	c := &Change{f, make([]Result, len(results)), f}
	for i, r := range results {
		c.Results[i] = unchangedResult(r.Server, r.Reason)
	}
	for i, r := range results {
		if r.edits == nil {
			continue
		}
		c.Results[i] = r
		if after, ok := f.applyChecked(c.Results); ok {
			c.after = after
		} else {
			c.Results[i] = unchangedResult(r.Server, errUnsafe)
		}
	}
	return c
}

func unchangedResult(s *Server, reason error) Result {
	r := Result{Server: s, Outcome: Unchanged, Reason: reason, wrapper: s.wrapper}
	if reason != nil {
		r.Outcome = Refused
	}
	return r
}

// applyChecked makes the edits and reads the result again. It must say what it said before but
// for the wrappers, and taking the new wrappers out must bring back the same bytes.
func (f *File) applyChecked(results []Result) (*File, bool) {
	var all, kept, undo []syntax.Edit
	edited := map[*syntax.Node][]string{}
	for _, r := range results {
		if r.edits != nil {
			all, edited[r.Server.commandMap] = append(all, r.edits...), []string{r.Server.commandKey, "args"}
		}
	}
	if all == nil {
		return f, true
	}
	doc, err := f.doc.Apply(all)
	if err != nil || !syntax.Equal(f.doc.Root, doc.Root, edited) {
		return nil, false
	}
	after := newFile(f.Path, doc)
	if !slices.EqualFunc(results, after.Servers, func(r Result, s Server) bool {
		return s.Command == r.Server.Command && slices.Equal(s.Args, r.Server.Args) && slices.Equal(s.wrapper, r.wrapper)
	}) {
		return nil, false
	}
	for i, r := range results {
		if r.Outcome != Wrapped {
			kept = append(kept, r.edits...)
			continue
		}
		edits, err := after.unwrapEdits(&after.Servers[i])
		if err != nil {
			return nil, false
		}
		undo = append(undo, edits...)
	}
	return after, syntax.SameAfter(f.doc, kept, doc, undo)
}

// IsFinding reports whether a server was left as it is for a reason that should fail the command.
// A file that is not for wrapping is a finding only if the user asked for it.
func (r Result) IsFinding(askedFor bool) bool {
	return r.Reason != nil && (r.Server.NoWrap == nil || r.Server.Wrapped || askedFor)
}
