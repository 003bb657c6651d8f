// Package events is the vocabulary of the log: kinds, fields and their encoding.
package events

import (
	"slices"
	"time"
)

// RunID is the UUID of a run: the life of one engine.
type RunID string

// InstanceID is the UUID of one spawn of a server.
type InstanceID string

// Fingerprint is a keyed hash of a server's command, arguments, directory and
// explicitly set variables. It tells a mended entry from the broken one.
type Fingerprint string

// Event is one entry of the log. Which fields are set depends on the [Kind].
// Field numbers are the stored format and are never reused.
type Event struct {
	// Seq counts from 1 without gaps. It orders the log; Time does not, since
	// clocks step and a kill is recorded after it is sent.
	Seq  uint64    `json:"seq" cbor:"1,keyasint"`
	Time time.Time `json:"time" cbor:"2,keyasint"`
	Kind Kind      `json:"kind" cbor:"3,keyasint"`
	// Run is the run that the event is about: for an instance, its owner.
	Run      RunID      `json:"run" cbor:"4,keyasint,omitempty"`
	Instance InstanceID `json:"instance,omitempty" cbor:"5,keyasint,omitempty"`
	Scope    string     `json:"scope,omitempty" cbor:"6,keyasint,omitempty"`
	Server   string     `json:"server,omitempty" cbor:"7,keyasint,omitempty"`
	PID      int        `json:"pid,omitempty" cbor:"8,keyasint,omitempty"`
	PGID     int        `json:"pgid,omitempty" cbor:"9,keyasint,omitempty"`
	Signal   Signal     `json:"signal,omitempty" cbor:"10,keyasint,omitempty"`
	ExitCode *int       `json:"exit_code,omitempty" cbor:"11,keyasint,omitempty"`
	// Reason is a sentence for people. Programs read Cause, Refusal and Evidence.
	Reason string `json:"reason,omitempty" cbor:"12,keyasint,omitempty"`

	// Actor is who acted, and By its run if that is not Run.
	Actor Actor `json:"actor,omitempty" cbor:"13,keyasint,omitempty"`
	By    RunID `json:"by,omitempty" cbor:"14,keyasint,omitempty"`
	Cause Cause `json:"cause,omitempty" cbor:"15,keyasint,omitempty"`

	// Command is a command line with its secrets removed.
	Command     []string    `json:"command,omitempty" cbor:"16,keyasint,omitempty"`
	Dir         string      `json:"cwd,omitempty" cbor:"17,keyasint,omitempty"`
	Fingerprint Fingerprint `json:"fingerprint,omitempty" cbor:"18,keyasint,omitempty"`
	Cleanup     *Cleanup    `json:"cleanup,omitempty" cbor:"19,keyasint,omitempty"`
	Leader      *Process    `json:"leader,omitempty" cbor:"20,keyasint,omitempty"`
	Containment Containment `json:"containment,omitempty" cbor:"21,keyasint,omitempty"`
	Processes   []Process   `json:"processes,omitempty" cbor:"22,keyasint,omitempty"`
	Evidence    Evidence    `json:"evidence,omitempty" cbor:"23,keyasint,omitempty"`
	Refusal     Refusal     `json:"refusal,omitempty" cbor:"24,keyasint,omitempty"`
	Containers  []string    `json:"containers,omitempty" cbor:"25,keyasint,omitempty"`

	Duration time.Duration `json:"duration_ns,omitempty" cbor:"26,keyasint,omitempty"`
	// Stderr is the end of the server's stderr with its secrets removed.
	Stderr   string    `json:"stderr,omitempty" cbor:"27,keyasint,omitempty"`
	Requests []Request `json:"requests,omitempty" cbor:"28,keyasint,omitempty"`
	// Memory is the resident size of the whole tree at its last sample.
	Memory uint64 `json:"memory_bytes,omitempty" cbor:"29,keyasint,omitempty"`
	// OOM is set only where the kernel's counters show a kill for lack of memory, of the
	// leader or of the child whose death its status 137 reports.
	OOM bool `json:"oom,omitempty" cbor:"30,keyasint,omitempty"`

	Failures int       `json:"failures,omitempty" cbor:"31,keyasint,omitempty"`
	Until    time.Time `json:"until,omitzero" cbor:"32,keyasint,omitzero"`
	Clock    *Clock    `json:"clock,omitempty" cbor:"33,keyasint,omitempty"`

	Place *Place   `json:"place,omitempty" cbor:"34,keyasint,omitempty"`
	Owner *Process `json:"owner,omitempty" cbor:"35,keyasint,omitempty"`
	// Ancestors are the owner's, parent first: all that can inherit its orphans.
	Ancestors []Identity `json:"ancestors,omitempty" cbor:"36,keyasint,omitempty"`
	// Zone is the owner's time zone, as in "CET +01:00".
	Zone    string `json:"zone,omitempty" cbor:"37,keyasint,omitempty"`
	Version string `json:"version,omitempty" cbor:"38,keyasint,omitempty"`
	// Client names the MCP client for which the run wraps a server.
	Client   string    `json:"client,omitempty" cbor:"39,keyasint,omitempty"`
	LastSeen time.Time `json:"last_seen,omitzero" cbor:"40,keyasint,omitzero"`

	Task string `json:"task,omitempty" cbor:"41,keyasint,omitempty"`
	File string `json:"file,omitempty" cbor:"42,keyasint,omitempty"`
	Lost uint64 `json:"lost,omitempty" cbor:"43,keyasint,omitempty"`
	// Restated marks an event that a live run wrote a second time, with its first
	// Time, because the log had lost events.
	Restated bool `json:"restated,omitempty" cbor:"44,keyasint,omitempty"`
	// Previous is the instance that a dormant server was last.
	Previous InstanceID `json:"previous,omitempty" cbor:"45,keyasint,omitempty"`

	// Drain is how long the calls in flight may take before a stop goes on.
	Drain time.Duration `json:"drain_ns,omitempty" cbor:"90,keyasint,omitempty"`
	// Restartable says that the instance's holder would start another in its place.
	Restartable bool `json:"restartable,omitempty" cbor:"91,keyasint,omitempty"`

	Handshake Handshake `json:"handshake,omitempty" cbor:"110,keyasint,omitempty"`
	// Module is the main Go module of a host other than mcplc, with its version.
	Module    string `json:"module,omitempty" cbor:"111,keyasint,omitempty"`
	ClientPID int    `json:"client_pid,omitempty" cbor:"112,keyasint,omitempty"`

	Mend  Mend   `json:"mend,omitempty" cbor:"120,keyasint,omitempty"`
	Usage *Usage `json:"usage,omitempty" cbor:"130,keyasint,omitempty"`

	// Package is what was started in place of a Command that is npx.
	Package *Package `json:"package,omitempty" cbor:"150,keyasint,omitempty"`

	// Limit is what held up or refused starts, and Count how many of them the event stands for.
	// Without the two, it stands for one refusal by [LimitCopies].
	Limit Limit `json:"limit,omitempty" cbor:"160,keyasint,omitempty"`
	Count int   `json:"count,omitempty" cbor:"161,keyasint,omitempty"`
	// Longest is the longest of their waits, and GaveUp how many their callers ended.
	Longest time.Duration `json:"longest_ns,omitempty" cbor:"162,keyasint,omitempty"`
	GaveUp  int           `json:"gave_up,omitempty" cbor:"163,keyasint,omitempty"`
}

// Package is the npm package that npx has chosen for a start.
type Package struct {
	Name string `json:"name" cbor:"1,keyasint"`
	// Version is empty if the program belongs to no package.
	Version string `json:"version,omitempty" cbor:"2,keyasint,omitempty"`
	Program string `json:"program" cbor:"3,keyasint"`
	// LastWorked is the version that has last replied for this server, if that is another.
	LastWorked string `json:"last_worked,omitempty" cbor:"4,keyasint,omitempty"`
}

// Limit names a limit on how many servers run.
type Limit string

// The limits.
const (
	LimitCopies  Limit = "copies"  // of one server, in all processes
	LimitServers Limit = "servers" // of one engine
	LimitScope   Limit = "scope"   // the servers of one scope, in one engine
)

// Shares reports whether the event closes an instance but leaves a back end running for
// its users, until [SharedEnded].
func (e *Event) Shares() bool {
	return e.Kind == Reaped && slices.ContainsFunc(e.Processes, func(p Process) bool { return p.Spared == SparedShared })
}

// Handshake is how a handshake stands that did not simply succeed.
type Handshake string

// The states of such a handshake.
const (
	HandshakeOverdue Handshake = "overdue" // it has had no answer for 10 s
	HandshakeRefused Handshake = "refused" // the answer was an error
	HandshakeDone    Handshake = "done"    // it succeeded after one of those
)

// Request is a JSON-RPC request that had no answer. Its arguments are never kept.
type Request struct {
	Method string    `json:"method" cbor:"1,keyasint"`
	Tool   string    `json:"tool,omitempty" cbor:"2,keyasint,omitempty"`
	Since  time.Time `json:"since" cbor:"3,keyasint"`
}

// Clock is a reading of the time since boot, which no clock step moves.
type Clock struct {
	Boot   string        `json:"boot" cbor:"1,keyasint"`
	Uptime time.Duration `json:"uptime_ns" cbor:"2,keyasint"`
}

// Cleanup is all that another process needs to end an instance.
type Cleanup struct {
	Grace time.Duration `json:"grace_ns" cbor:"1,keyasint"`
	// Spare holds globs of executables to leave alone, beside the defaults.
	Spare          []string `json:"spare,omitempty" cbor:"2,keyasint,omitempty"`
	NoDefaultSpare bool     `json:"no_default_spare,omitempty" cbor:"3,keyasint,omitempty"`
	Keeper         Identity `json:"keeper,omitzero" cbor:"4,keyasint,omitzero"`
	// Box is the path of the instance's cgroup or the name of its Job Object.
	Box string `json:"box,omitempty" cbor:"5,keyasint,omitempty"`
	// PIDOnly forbids signals to groups: the leader shares its host's group or sid.
	PIDOnly bool `json:"pid_only,omitempty" cbor:"6,keyasint,omitempty"`
	// Containers says how to reach the engine that runs the instance's containers.
	Containers *ContainerEngine `json:"container_engine,omitempty" cbor:"7,keyasint,omitempty"`
	// Patience, if set, is what a live owner gives the leader at each rung in place of Grace.
	Patience time.Duration `json:"patience_ns,omitempty" cbor:"80,keyasint,omitempty"`
	// Host is set if the leader is no server, but a gateway or client under mcplc guard.
	Host bool `json:"host,omitempty" cbor:"70,keyasint,omitempty"`
}

// ContainerEngine is the address of Docker or Podman, as a server's command used it.
type ContainerEngine struct {
	// Command is the program's absolute path and the options that select the engine,
	// after any NAME=value words that do so too, as in a shell.
	Command []string `json:"command" cbor:"1,keyasint"`
}
