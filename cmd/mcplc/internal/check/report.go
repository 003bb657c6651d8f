package check

import (
	"fmt"
	"time"

	"github.com/mcplc/mcplc/events"
)

// Report is what a check found out about one server. No array in it is nil.
type Report struct {
	Name     string            `json:"name"`
	File     string            `json:"file,omitempty"`
	Skipped  string            `json:"skipped,omitempty"`
	Instance events.InstanceID `json:"instance,omitempty"`

	// Ready is the time from the spawn to the first reply.
	Ready     time.Duration `json:"ready_ns,omitempty"`
	Protocol  string        `json:"protocol,omitempty"`
	Tools     []string      `json:"tools"`
	Processes int           `json:"process_count,omitempty"`
	Memory    uint64        `json:"memory_bytes,omitempty"`
	// Lazy is nil for a server that did not list its tools.
	Lazy *Lazy `json:"lazy,omitempty"`

	Rung Rung `json:"rung,omitempty"`
	// Leaked and LeakedContainers did not end with stdin, which is all that a server
	// gets from a client that crashes.
	Leaked           []Process `json:"leaked"`
	LeakedContainers []string  `json:"leaked_containers,omitempty"`
	Spared           []Process `json:"spared,omitempty"`

	Findings []Finding `json:"findings"`
	// Stderr is the end of the stderr of a server that did not work, without secrets.
	Stderr string `json:"stderr,omitempty"`

	leader    int
	survivors string // why the tree could not be ended
}

// Process is a member of a server's tree.
type Process struct {
	PID  int    `json:"pid"`
	Name string `json:"name"`
}

func (p Process) String() string { return fmt.Sprintf("%s (pid %d)", p.Name, p.PID) }

// Rung is the last step of the stop ladder that a server's tree needed.
type Rung string

// The rungs. A tree that ended before it was asked to has none.
const (
	RungStdin Rung = "stdin"
	RungTerm  Rung = Rung(events.SIGTERM)
	RungKill  Rung = Rung(events.SIGKILL)
)

// Finding is something that a server or its entry does wrong.
type Finding struct {
	Kind    Kind   `json:"kind"`
	Message string `json:"message"`
}

// Kind sorts findings, for programs.
type Kind string

// The kinds of finding.
const (
	BadEntry       Kind = "bad_entry"
	NoStart        Kind = "no_start"
	ShortPath      Kind = "short_path"
	Crashed        Kind = "crashed"
	BadAnswer      Kind = "bad_answer"
	DiesOnDiscover Kind = "dies_on_discover"
	StrayOutput    Kind = "stray_output"
	IgnoresStdin   Kind = "ignores_stdin"
	IgnoresTerm    Kind = "ignores_sigterm"
	Leaks          Kind = "leaks"
	Survives       Kind = "survives"
)

func newReport(target Target) Report {
	return Report{Name: target.Name, File: target.File, Skipped: target.Skip, Tools: []string{}, Leaked: []Process{}, Findings: append([]Finding{}, target.findings...)}
}

func (r *Report) find(kind Kind, format string, args ...any) {
	r.Findings = append(r.Findings, Finding{kind, fmt.Sprintf(format, args...)})
}
