package events

// Signal is a signal's name, such as "SIGTERM".
type Signal string

// The signals that mcplc sends. On Windows, SIGKILL stands for terminating.
const (
	SIGHUP  Signal = "SIGHUP"
	SIGINT  Signal = "SIGINT"
	SIGTERM Signal = "SIGTERM"
	SIGCONT Signal = "SIGCONT"
	SIGKILL Signal = "SIGKILL"
)

// Actor is who did what an event tells.
type Actor string

// The actors.
const (
	ActorOwner    Actor = "owner"    // the engine that spawned the instance
	ActorKeeper   Actor = "keeper"   // the instance's keeper, after the owner died
	ActorRecovery Actor = "recovery" // another run, cleaning up
	ActorOutside  Actor = "outside"  // another run, told to stop a live instance
)

// Cause is why an instance was stopped, or why its processes count as orphans.
type Cause string

// The causes of a stop.
const (
	CauseRequested    Cause = "requested"     // Stop, mcplc stop, or a Reap of active servers
	CauseClientClosed Cause = "client_closed" // the client closed stdin or sent a signal
	CauseClientDied   Cause = "client_died"   // the wrapper's client is gone
	CauseShutdown     Cause = "shutdown"      // Shutdown, ShutdownScope or Close
	CauseReplaced     Cause = "replaced"      // a new copy takes its place
	CauseIdle         Cause = "idle"          // it was unused for its idle timeout
	CauseLifetime     Cause = "lifetime"      // it reached its maximum lifetime
	CauseRestart      Cause = "restart"       // mcplc restart: its holder starts another
	CauseEvicted      Cause = "evicted"       // it was idle, and made room for another server
	CauseNotReady     Cause = "not_ready"     // it missed its ready timeout: a failure
	CauseFailed       Cause = "failed"        // its caller reported it broken: a failure
	CauseHung         Cause = "hung"          // it was silent and answered no probe: a failure
	CauseMemory       Cause = "memory"        // it went over its memory limit: a failure
)

// The causes of a dormancy, beside [CauseIdle] and [CauseRestart].
const (
	CauseUnused   Cause = "unused"   // it waits for its first use
	CauseCooldown Cause = "cooldown" // it has failed, and waits for its next start
)

// The causes of orphans.
const (
	CauseLeaderExited Cause = "leader_exited"
	CauseOwnerDied    Cause = "owner_died"
)

// Failure reports whether a stop for this cause counts toward a cooldown.
func (c Cause) Failure() bool {
	return c == CauseNotReady || c == CauseFailed || c == CauseHung || c == CauseMemory
}

// Containment is what holds an instance's tree together.
type Containment string

// The containments.
const (
	ContainedByNothing      Containment = "none"          // only samples, the sid and the marker
	ContainedByWatcher      Containment = "watcher"       // a keeper that cannot adopt strays, as on macOS
	ContainedByKeeper       Containment = "keeper"        // a Linux keeper
	ContainedByCgroup       Containment = "cgroup"        // a cgroup
	ContainedByKeeperCgroup Containment = "keeper+cgroup" // both
	ContainedByJob          Containment = "job"           // a Job Object
)

// Evidence is what showed a tree empty.
type Evidence string

// The kinds of evidence.
const (
	EvidenceKeeper Evidence = "keeper" // the keeper has no child left
	EvidenceCgroup Evidence = "cgroup" // the cgroup holds nothing
	EvidenceJob    Evidence = "job"    // the Job Object holds nothing
	EvidenceScan   Evidence = "scan"   // the process table shows nothing provable
	// EvidenceUnverified closes an instance of an earlier boot, another host or another
	// PID namespace, whose processes cannot be seen from here.
	EvidenceUnverified Evidence = "unverified"
)

// Refusal is why a process was left alone.
type Refusal string

// The refusals.
const (
	RefusedReused    Refusal = "pid_reused" // a recorded pid belongs to a stranger now
	RefusedUnproven  Refusal = "unproven"   // it has the recorded group or sid, but no proof
	RefusedProtected Refusal = "protected"  // it is pid 1, the caller or an ancestor of the caller
	RefusedDenied    Refusal = "denied"     // the system would not let us signal it
	RefusedSpared    Refusal = "spared"     // it belongs to the person now
	RefusedShared    Refusal = "shared"     // it serves a process outside the tree
)

// Mend is how a fault was made up for. Each is named after the rule of mcplc run --auto that does it.
type Mend string

// The mends.
const (
	MendReconnect Mend = "reconnect" // a reconnect asked the server, whose lists had changed
	MendRecheck   Mend = "recheck"   // an old entry was checked, and the lists had changed
	MendRetry     Mend = "retry"     // the session was kept through a failure
	MendAnnounce  Mend = "announce"  // a tool's result told of state that was lost
	MendNoise     Mend = "noise"     // lines that are no JSON-RPC went to stderr
	MendPath      Mend = "path"      // it was started with the shell's PATH
)
