// Package doctor takes one read-only look at a machine: its clients' files, its log, and
// the servers that run on it. Only [EndLeaks] changes anything.
package doctor

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/mcplc/mcplc/cmd/mcplc/internal/clients"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/text"
)

// Report is what a look found. No array in it is nil.
type Report struct {
	Files []string `json:"files"`
	// Servers counts the enabled stdio entries, and Wrapped those of them that run through mcplc.
	Servers     int                `json:"servers"`
	Wrapped     int                `json:"wrapped"`
	Containment events.Containment `json:"containment"`
	Log         Log                `json:"log"`
	// Findings call for a fix. Notes are for the person to weigh.
	Findings []Finding `json:"findings"`
	Notes    []Finding `json:"notes"`
	Leaks    []Leak    `json:"leaks"`
}

// Log is the health of the state directory.
type Log struct {
	Dir    string `json:"dir"`
	Events uint64 `json:"events"`
	Sound  bool   `json:"sound"`
}

// Finding is one thing that is wrong, or could be better.
type Finding struct {
	Kind    Kind   `json:"kind"`
	Server  string `json:"server,omitempty"`
	File    string `json:"file,omitempty"`
	Message string `json:"message"`
	Fix     string `json:"fix,omitempty"`
	Memory  uint64 `json:"memory_bytes,omitempty"`
}

// Kind sorts findings and notes, for programs.
type Kind string

// The kinds of finding.
const (
	BadFile     Kind = "bad_file"
	BadEntry    Kind = "bad_entry"
	Unprotected Kind = "unprotected"
	NoMcplc     Kind = "no_mcplc"
	NoCommand   Kind = "no_command"
	ShortPath   Kind = "short_path"
	BadLog      Kind = "bad_log"
	Orphan      Kind = "orphan"
	Leaked      Kind = "leak"
	System      Kind = "system" // also of a note
)

// The kinds of note.
const (
	CannotWrap Kind = "cannot_wrap"
	Unchecked  Kind = "unchecked"
	LeftAlone  Kind = "left_alone"
	Lazy       Kind = "lazy"
	Npx        Kind = "npx"
	Misses     Kind = "misses"
)

func (r *Report) find(f Finding) { r.Findings = append(r.Findings, f) }

func (r *Report) note(f Finding) {
	if !slices.Contains(r.Notes, f) {
		r.Notes = append(r.Notes, f)
	}
}

var containments = map[events.Containment]string{
	events.ContainedByKeeperCgroup: "a server started from here cannot escape, even if its keeper is killed",
	events.ContainedByKeeper:       "a server started from here gets no cgroup, so a daemon can escape if its keeper is killed too",
	events.ContainedByWatcher:      "a daemon that hides well can escape on this system",
	events.ContainedByJob:          "a Job Object holds each server's tree",
}

// WriteText prints the report for a person.
func (r *Report) WriteText(w io.Writer) error {
	var out strings.Builder
	line := func(format string, args ...any) { fmt.Fprintln(&out, text.Plain(fmt.Sprintf(format, args...))) }
	line("Servers:      %d of %d protected, in %s", r.Wrapped, r.Servers, text.Count(len(r.Files), "file"))
	line("Containment:  %s: %s", r.Containment, containments[r.Containment])
	switch {
	case !r.Log.Sound:
		line("Log:          not sound, in %s", r.Log.Dir)
	case r.Log.Events == 0:
		line("Log:          none yet in %s", r.Log.Dir)
	default:
		line("Log:          sound, %s in %s", text.Count(r.Log.Events, "event"), r.Log.Dir)
	}
	section := func(title string, all []Finding) {
		if len(all) > 0 {
			line("")
			line("%s", title)
		}
		for i, f := range all {
			if f.File != "" && (i == 0 || all[i-1].File != f.File) {
				line("  %s", f.File)
			}
			indent := "  "
			if f.File != "" {
				indent = "    "
			}
			line("%s%s: %s", indent, cmp.Or(f.Server, strings.ReplaceAll(string(f.Kind), "_", " ")), f.Message)
			if f.Fix != "" {
				line("%s  fix: %s", indent, f.Fix)
			}
		}
	}
	findings, notes := r.folded()
	section(text.Count(len(r.Findings), "finding"), findings)
	if len(r.Findings) == 0 {
		line("")
		line("Nothing to fix.")
	}
	section("Notes", notes)
	_, err := io.WriteString(w, out.String())
	return err
}

// wrapAuto is the fix for most of what a first look finds.
const wrapAuto = "mcplc wrap --auto"

// folded returns the findings and the notes as a person reads them: what one wrap mends is one of each.
func (r *Report) folded() (findings, notes []Finding) {
	byWrap := func(f Finding) bool { return strings.HasPrefix(f.Fix, wrapAuto) }
	findings, notes = slices.DeleteFunc(slices.Clone(r.Findings), byWrap), slices.DeleteFunc(slices.Clone(r.Notes), byWrap)
	if len(r.Findings)+len(r.Notes)-len(findings)-len(notes) <= 2 {
		return r.Findings, r.Notes
	}
	var bare, files []string
	saved := map[[2]string]uint64{} // by file and server, as what npx takes is a part of the whole
	for _, f := range slices.Concat(r.Findings, r.Notes) {
		if !byWrap(f) {
			continue
		}
		if f.Kind == Unprotected {
			bare = append(bare, f.Server)
		}
		files = append(files, f.File)
		saved[[2]string{f.File, f.Server}] = max(saved[[2]string{f.File, f.Server}], f.Memory)
	}
	fix, installed := wrapAuto, clients.Installed()
	if slices.ContainsFunc(files, func(file string) bool { return file != "" && !slices.Contains(installed, file) }) {
		fix += " " + text.Command(r.Files...)
	}
	gain := Finding{Kind: Lazy, Message: "with --auto, servers wait for their first call, and start without npx", Fix: fix}
	if sum := total(saved); sum > 0 {
		gain.Message += "; that would save up to " + size(sum)
	}
	if len(bare) > 0 {
		message := text.Count(len(bare), "server") + " can outlive the client: " + strings.Join(bare, ", ")
		findings, gain.Fix = slices.Insert(findings, 0, Finding{Kind: Unprotected, Message: message, Fix: fix}), ""
	}
	return findings, slices.Insert(notes, 0, gain)
}

func total[K comparable](sizes map[K]uint64) (sum uint64) {
	for _, n := range sizes {
		sum += n
	}
	return sum
}

func size(bytes uint64) string { return humanize.IBytes(bytes) }

// WriteLeaks prints the leaks, and all that may have kept one off the list.
func (r *Report) WriteLeaks(w io.Writer) error {
	for _, f := range slices.Concat(r.Notes, r.Findings) {
		if f.Kind == Leaked || f.Kind == LeftAlone || f.Kind == Unchecked || f.Kind == BadFile {
			if _, err := fmt.Fprintln(w, text.Plain(cmp.Or(f.Server, f.File, "mcplc")+": "+f.Message)); err != nil {
				return err
			}
		}
	}
	return nil
}
