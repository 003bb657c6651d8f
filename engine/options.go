package engine

import (
	"cmp"
	"fmt"
	"log/slog"
	"time"
)

// Options configure an engine. The zero value works.
type Options struct {
	// Dir is the state directory: by default $MCPLC_DIR, else ~/.local/state/mcplc
	// (on Windows, an existing log in %LOCALAPPDATA%\mcplc stays in use).
	// A leading ~/ is expanded. Many processes may share it.
	Dir string
	// TrustGroup accepts a state directory that its group can write, as Kubernetes' fsGroup
	// leaves it. Anyone in that group can then forge the log, and so make the engine kill
	// processes and run programs as its user. MCPLC_TRUST_GROUP=1 sets it too. Windows ignores it.
	TrustGroup bool
	// OwnDir declares that no other machine uses the state directory now, as with a volume that
	// moves with its pod. A run from another machine then counts as dead unless its lock is held,
	// and a recovery closes its servers as unverified, with no signal. MCPLC_OWN_DIR=1 sets it
	// too, and also holds for [Inspect].
	OwnDir bool
	// NoLog does without a state directory, for a host that would rather run its servers
	// unrecorded than not at all. No other process can find them, and nothing is reaped
	// after a crash that their keepers do not end.
	NoLog bool
	// ServeUnrecorded lets Open and starts go on while the log cannot be written, as on a full
	// volume, instead of failing with [ErrLog]. The records wait in memory, and are written once
	// the log works again. Until then no other process can find those servers, [Spec.Max] may
	// not count them, and only their keepers would end them after a crash.
	ServeUnrecorded bool
	// Grace is how long each rung of the stop ladder waits. The default is 2 s.
	Grace time.Duration
	// NoKeeper starts servers directly. If the host then crashes, they run on until
	// the next Open, and one that has hidden itself well may be missed.
	NoKeeper bool
	// KeeperPath names an mcplc binary to use as the keeper instead of the host's own
	// executable, for hosts that are heavy to start or cannot be started again.
	KeeperPath string
	// NoCgroup gives servers no cgroup of their own even where one could be made.
	NoCgroup bool
	// Logger gets warnings, and at the debug level every event. Without one the
	// engine is silent.
	Logger *slog.Logger
	// MaxServers limits this engine's servers; zero means no limit. At the limit, Spawn first
	// stops the least recently used idle one. Adopted servers count, but are neither refused
	// nor stopped.
	MaxServers int
	// MaxPerScope is such a limit on the servers of each scope, the empty one included.
	MaxPerScope int
	// FullWait is how long a Spawn waits in line if none of them is idle, before it fails
	// with [ErrFull]. The default is 30 s; negative means not at all. Scopes with fewer servers
	// go first. For a scope with none, a busy server of the scope with the most is drained, and
	// the Spawn waits for that beyond FullWait.
	FullWait time.Duration
	// Drain is how long Close, Shutdown and ShutdownScope let the calls in flight finish, before
	// ShutdownTimeout begins to count. Meanwhile the scope takes no new call and starts nothing.
	// The default is none. It is also how long calls may keep a place from a scope that has no
	// server, which by default is 30 s.
	Drain time.Duration
	// Cooldown is the pause after a server's failures.
	Cooldown CooldownPolicy
	// ShutdownTimeout bounds Shutdown, ShutdownScope and the stops of Close, apart from
	// their Drain. The default is 15 s.
	ShutdownTimeout time.Duration
	// LockTimeout is how long to wait for a disk that does not answer, or for a process
	// that holds the log's lock and makes no progress. The default is 5 s.
	LockTimeout time.Duration
	// History is how many bytes of log to keep. It is remembered in the state
	// directory for all who share it. The default is $MCPLC_HISTORY, else the size
	// last set, else 256 MiB.
	History int64
	// Recovery says when to clean up after crashed runs.
	Recovery Recovery
	// Client is set by a wrapper that runs a server on behalf of an MCP client, to
	// that client's name. An exit that the client's own signal may have caused then waits
	// half a second for a close, and a start gives way to a copy that is ending: see [Exit.Retry].
	Client string
	// ClientPID is that client's pid, if it is known.
	ClientPID int
}

// Recovery says when an engine reaps what dead runs left. Spawn always reaps the
// orphans of the server that it is about to start.
type Recovery int

const (
	// RecoverAtOpen reaps before Open returns.
	RecoverAtOpen Recovery = iota
	// RecoverInBackground has Open wait for no disk, so a log that cannot be written shows
	// only at the first Spawn. It reaps while the engine is in use. Close waits for it, but
	// not for what a keeper or another process is already ending.
	RecoverInBackground
	// RecoverOnRequest leaves it to Reap. Open then accepts a log that can be read but
	// not written, so that a full disk does not prevent a clean-up.
	RecoverOnRequest
)

// CooldownPolicy says how long a failing server must pause. The nth failure in a row
// costs Base × 2^(n-1), give or take 20%.
type CooldownPolicy struct {
	// Base is the first pause. The default is 1 s.
	Base time.Duration
	// Max is the longest pause, also of those that another process began. The
	// default is 10 min.
	Max time.Duration
	// Stable is the uptime that resets the count, and after which ending unasked is
	// no failure. The default is 30 s.
	Stable time.Duration
	// Disabled makes the engine neither start nor heed cooldowns.
	Disabled bool
}

const defaultLockTimeout = 5 * time.Second

func (o Options) withDefaults() (Options, error) {
	err := notNegative(
		setting{"Grace", int64(o.Grace)}, setting{"ShutdownTimeout", int64(o.ShutdownTimeout)},
		setting{"LockTimeout", int64(o.LockTimeout)}, setting{"History", o.History},
		setting{"Cooldown.Base", int64(o.Cooldown.Base)}, setting{"Cooldown.Max", int64(o.Cooldown.Max)},
		setting{"Cooldown.Stable", int64(o.Cooldown.Stable)}, setting{"MaxServers", int64(o.MaxServers)},
		setting{"MaxPerScope", int64(o.MaxPerScope)}, setting{"Drain", int64(o.Drain)},
	)
	if o.Recovery < RecoverAtOpen || o.Recovery > RecoverOnRequest {
		err = fmt.Errorf("%w: Recovery %d is none of the Recover constants", ErrInvalid, o.Recovery)
	}
	o.Grace = cmp.Or(o.Grace, 2*time.Second)
	o.ShutdownTimeout = cmp.Or(o.ShutdownTimeout, 15*time.Second)
	o.FullWait = cmp.Or(o.FullWait, 30*time.Second)
	o.LockTimeout = cmp.Or(o.LockTimeout, defaultLockTimeout)
	o.Cooldown.Base = cmp.Or(o.Cooldown.Base, time.Second)
	o.Cooldown.Max = cmp.Or(o.Cooldown.Max, 10*time.Minute)
	o.Cooldown.Stable = cmp.Or(o.Cooldown.Stable, 30*time.Second)
	return o, err
}

type setting struct {
	name  string
	value int64
}

func notNegative(settings ...setting) error {
	for _, s := range settings {
		if s.value < 0 {
			return fmt.Errorf("%w: %s is negative; leave it zero for the default", ErrInvalid, s.name)
		}
	}
	return nil
}
