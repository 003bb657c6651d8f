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
	section("Notes", r.Notes)
	section(text.Count(len(r.Findings), "finding"), r.Findings)
	if len(r.Findings) == 0 {
		line("")
		line("Nothing to fix.")
	}
	_, err := io.WriteString(w, out.String())
	return err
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
