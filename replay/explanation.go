package replay

import (
	"time"

	"github.com/mcplc/mcplc/events"
)

// Explanation is what the log says about a [Query]. Its sentences are for people, and
// their wording may change. They hold servers' own text as it is: escape them before
// showing them anywhere but through [Explanation.WriteText]. No array in it is nil.
type Explanation struct {
	History History `json:"history"`
	// Accounts tell of the subject. Without one they tell of the latest trouble, if
	// there was any; for a server's name, of its latest trouble and its latest instance.
	Accounts []Account `json:"accounts"`
	// Patterns and Servers are about the subject's servers, the gravest first.
	Patterns []Pattern `json:"patterns"`
	Servers  []Tally   `json:"servers"`
	// Notes say what the log lacks, and what went wrong in an engine itself.
	Notes []string `json:"notes"`

	inquiry *inquiry
}

// Account tells what happened to one instance, or to a run if Instance is empty.
type Account struct {
	Run      events.RunID      `json:"run"`
	Instance events.InstanceID `json:"instance,omitempty"`
	Scope    string            `json:"scope,omitempty"`
	Server   string            `json:"server,omitempty"`
	Outcome  Outcome           `json:"outcome"`
	// Presumed is set where the outcome is only the likeliest reading of the log.
	Presumed bool `json:"presumed,omitempty"`
	// Trouble is set for a failure, an owner's death, or processes that could not be ended.
	Trouble   bool     `json:"trouble"`
	Headline  string   `json:"headline"`
	Sentences []string `json:"sentences"`
	// Events are those behind the sentences.
	Events []events.Event `json:"events"`
}

// Outcome is how an instance or a run ended: "running" (no end is on record),
// "stopped", "closed_by_client", "exited", "start_failed", "failed", "crashed",
// "killed", "owner_died" or "unknown".
type Outcome string

// Pattern is something that a server did and that has a known next step.
type Pattern struct {
	Kind   PatternKind `json:"pattern"`
	Scope  string      `json:"scope"`
	Server string      `json:"server"`
	// Count is how many instances showed it, and Instance the latest of them.
	Count    int               `json:"count"`
	Instance events.InstanceID `json:"instance"`
	Finding  string            `json:"finding"`
	Next     string            `json:"next"`
}

// PatternKind is "stuck", "crash_loop", "out_of_memory", "foreign_sigkill", "no_keeper",
// "ignores_sigterm", "leaves_processes" or "ignores_stdin".
type PatternKind string

// Tally counts what happened to one server.
type Tally struct {
	Scope    string `json:"scope"`
	Server   string `json:"server"`
	Starts   int    `json:"starts"`
	Failures int    `json:"failures"`
	// Orphans counts processes, and ForcedKills the instances that needed SIGKILL.
	Orphans     int `json:"orphans"`
	ForcedKills int `json:"forced_kills"`
	// Instance, Started, Outcome and Presumed are those of its latest start.
	Instance events.InstanceID `json:"instance"`
	Started  time.Time         `json:"started"`
	Outcome  Outcome           `json:"outcome"`
	Presumed bool              `json:"presumed,omitempty"`
}
