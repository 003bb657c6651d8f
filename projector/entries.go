package projector

import (
	"time"

	"github.com/mcplc/mcplc/events"
)

// RunState is how far a run has come.
type RunState string

// The states of a run. One that is over stays listed while it has instances.
const (
	RunOpen    RunState = "open"
	RunEnded   RunState = "ended"
	RunCrashed RunState = "crashed"
)

// Run is an entry of the runs ledger.
type Run struct {
	ID        events.RunID      `json:"run"`
	Seq       uint64            `json:"seq"`
	Time      time.Time         `json:"time"`
	State     RunState          `json:"state"`
	PID       int               `json:"pid"`
	Owner     events.Process    `json:"owner"`
	Ancestors []events.Identity `json:"ancestors,omitempty"`
	Place     events.Place      `json:"place"`
	Command   []string          `json:"command,omitempty"`
	Dir       string            `json:"cwd,omitempty"`
	Client    string            `json:"client,omitempty"`
	ClientPID int               `json:"client_pid,omitempty"`
	// LastSeen is the time of the latest event that the run wrote about itself.
	LastSeen time.Time `json:"last_seen"`
}

// Instance is an entry of the active, the orphans or the dormant ledger. Its slices are replaced,
// never written to, so a copy of it stays as it was.
type Instance struct {
	ID          events.InstanceID  `json:"instance"`
	Run         events.RunID       `json:"run"`
	Seq         uint64             `json:"seq"`
	Time        time.Time          `json:"time"`
	Scope       string             `json:"scope"`
	Server      string             `json:"server"`
	State       State              `json:"state"`
	Command     []string           `json:"command,omitempty"`
	Dir         string             `json:"cwd,omitempty"`
	Fingerprint events.Fingerprint `json:"fingerprint,omitempty"`
	Cleanup     events.Cleanup     `json:"cleanup"`
	Containment events.Containment `json:"containment,omitempty"`
	PID         int                `json:"pid,omitempty"`
	PGID        int                `json:"pgid,omitempty"`
	Leader      events.Process     `json:"leader,omitzero"`
	// Processes are the tree's members as last recorded.
	Processes []events.Process `json:"processes,omitempty"`
	// Previous is the instance that it follows, and StartedFor why it was started, for a
	// server that can be dormant.
	Previous   events.InstanceID `json:"previous,omitempty"`
	StartedFor string            `json:"started_for,omitempty"`
	// Restartable says that its holder would start another in its place.
	Restartable bool `json:"restartable,omitempty"`
	// Cause is that of the first stop request, or why it is dormant.
	Cause events.Cause `json:"cause,omitempty"`
	// Exited says that the leader's end is on record.
	Exited bool `json:"exited,omitempty"`
	// Reason says why the last reap failed.
	Reason string `json:"reason,omitempty"`
	// Survivors are what that reap left, and StuckSince is when the first one failed.
	Survivors  []events.Process `json:"survivors,omitempty"`
	StuckSince time.Time        `json:"stuck_since,omitzero"`
}

// CooldownKey is what a cooldown belongs to.
type CooldownKey struct {
	Scope       string             `json:"scope"`
	Server      string             `json:"server"`
	Fingerprint events.Fingerprint `json:"fingerprint"`
}

// Cooldown is an entry of the cooldowns ledger. It stays after its time is up, to
// remember the failures in a row, until it is cleared.
type Cooldown struct {
	CooldownKey
	Seq      uint64            `json:"seq"`
	Time     time.Time         `json:"time"`
	Until    time.Time         `json:"until"`
	Duration time.Duration     `json:"duration_ns"`
	Failures int               `json:"failures"`
	Reason   string            `json:"reason"`
	Instance events.InstanceID `json:"instance,omitempty"`
	Clock    events.Clock      `json:"clock"`
}

// Left returns how much of the cooldown remains. Within one boot the wall clock has
// no say. After a reboot it has, but at least the uptime has passed.
func (c Cooldown) Left(wall time.Time, clock events.Clock) time.Duration {
	left := c.Duration - (clock.Uptime - c.Clock.Uptime)
	if clock.Boot != c.Clock.Boot {
		left = min(c.Until.Sub(wall), c.Duration-clock.Uptime)
	}
	return max(0, min(left, c.Duration))
}
