package events

import "slices"

// Kind says what an event is about. A log may hold kinds that this version does
// not know; readers keep them and fold nothing from them.
type Kind string

// The kinds of event, each with the fields it sets. Every event about an instance
// also sets Run, Instance, Scope and Server.
const (
	// RunStarted: an engine opened. Place, Owner, Ancestors, Command, Dir, Zone,
	// Version, and Client if the run wraps a server for an MCP client.
	RunStarted Kind = "run_started"
	// RunEnded: the engine closed.
	RunEnded Kind = "run_ended"
	// RunCrashed: the run was found dead. LastSeen, Actor, By, Reason.
	RunCrashed Kind = "run_crashed"

	// Dormant: the server has no process, but its owner will start one when it is needed,
	// with this Instance as its id. Cause, Command, Dir, and the Previous instance. It ends
	// with that start, with a StopRequested, or with its run.
	Dormant Kind = "dormant"
	// SpawnRequested: the intent, durable before the command starts. Command, Dir,
	// Fingerprint, Cleanup, Restartable, and a Reason if the server could have stayed dormant.
	SpawnRequested Kind = "spawn_requested"
	// SpawnRefused: a Limit refused Count starts. Scope, Server, the latest's Reason, and no Instance.
	SpawnRefused Kind = "spawn_refused"
	// SpawnWaited: Count starts stood in line under a Limit, for Duration in all. Scope, Server,
	// Longest, GaveUp, and no Instance.
	SpawnWaited Kind = "spawn_waited"
	// Spawned: the command started. Leader, PID, PGID, Containment.
	Spawned Kind = "spawned"
	// SpawnFailed: the command never started; closes the instance. Reason.
	SpawnFailed Kind = "spawn_failed"
	// Adopted: the host handed over a child it had started itself. Command, Cleanup,
	// Leader, PID, PGID, Containment. For a leak, the Leader has [ProofConfirmed], and
	// Reason says who confirmed it on what evidence.
	Adopted Kind = "adopted"
	// Ready: the server's first JSON-RPC reply. Duration since it was spawned, Usage.
	Ready Kind = "ready"
	// HandshakeChanged: the handshake went wrong, or succeeded after that. Handshake, and
	// for a refusal the server's words as Reason.
	HandshakeChanged Kind = "handshake"
	// CallsOverdue: the Requests that have long had no answer changed. It has none once
	// they are all over.
	CallsOverdue Kind = "calls_overdue"
	// CallsCancelled: the client gave up on Requests after a long wait.
	CallsCancelled Kind = "calls_cancelled"
	// UsageSeen: the server had calls, or its tree grew or worked. Usage. It has no Instance
	// if it is about calls that no instance could take.
	UsageSeen Kind = "usage"
	// StrayOutput: the server wrote a line to stdout that is not JSON-RPC. Reason is the
	// beginning of the first.
	StrayOutput Kind = "stray_output"
	// Mended: the instance's holder has made up for a fault. Mend says how, and Reason what was wrong.
	Mended Kind = "mended"
	// DescendantsSeen: the tree's members changed. Processes lists all of them, the
	// leader and the spared included, but may leave out those that come and go.
	DescendantsSeen Kind = "descendants_seen"
	// KeeperLost: the keeper died and the server runs on. Containment that is left.
	KeeperLost Kind = "keeper_lost"
	// RestartRequested: somebody asked the owner for a new process. It lapses at Until,
	// unless the owner has answered with a StopRequested or Dormant whose cause is
	// CauseRestart. Actor, By, Reason, Drain.
	RestartRequested Kind = "restart_requested"
	// StopRequested: somebody asked for the end. Cause, Actor, By, Reason, Drain, and
	// Signal if the ladder began with one instead of closing stdin.
	StopRequested Kind = "stop_requested"
	// Exited: the leader ended. ExitCode or Signal, or neither if nobody saw its
	// status. Duration it ran, Stderr, Requests left unanswered, Memory, OOM, Usage, Actor.
	// Cause is CauseReplaced if it met an earlier copy, and its wrapper tries once more.
	Exited Kind = "exited"
	// OrphanDetected: Processes outlived the leader or the owner. Cause, Actor, By.
	OrphanDetected Kind = "orphan_detected"
	// KillSent: Signal went to Processes, each with its proof. Actor, By.
	KillSent Kind = "kill_sent"
	// KillRefused: Processes were left alone. Refusal, Reason, PID, Actor, By.
	KillRefused Kind = "kill_refused"
	// ContainersRemoved: Containers that carried the instance's label were removed.
	ContainersRemoved Kind = "containers_removed"
	// ReapFailed: the tree could not be emptied, so the instance stays an orphan for
	// the next reap. Processes that survive, Reason, Actor, By.
	ReapFailed Kind = "reap_failed"
	// Reaped: the tree was seen empty; closes the instance. Evidence, Actor, By, and
	// Processes that were spared.
	Reaped Kind = "reaped"
	// SharedEnded: the back end that Reaped listed as shared has ended. Evidence, Actor,
	// By, and Processes that were spared.
	SharedEnded Kind = "shared_ended"

	// CooldownStarted: the server may not start before Until. Fingerprint, Failures
	// in a row, Duration, Clock, Reason, and the Instance that failed.
	CooldownStarted Kind = "cooldown_started"
	// CooldownCleared: the cooldown was lifted and its count reset. Scope, Server,
	// Fingerprint, Reason.
	CooldownCleared Kind = "cooldown_cleared"

	// TaskFailed: a task of the engine panicked, failed or ignored Close. Task, Reason.
	TaskFailed Kind = "task_failed"
	// LogDamaged: a damaged file was set aside as File. Lost events, Reason.
	LogDamaged Kind = "log_damaged"
	// Lost holds the place of an event that damage made unreadable, so that the
	// sequence has no gap.
	Lost Kind = "lost"
)

// Kinds lists the kinds that this version writes.
func Kinds() []Kind {
	return []Kind{
		RunStarted, RunEnded, RunCrashed,
		Dormant, SpawnRequested, Spawned, SpawnFailed, Adopted, Ready, DescendantsSeen, KeeperLost,
		RestartRequested, StopRequested, Exited, OrphanDetected, KillSent, KillRefused, ContainersRemoved, ReapFailed, Reaped, SharedEnded,
		SpawnRefused, SpawnWaited, HandshakeChanged, CallsOverdue, CallsCancelled, UsageSeen, StrayOutput, Mended,
		CooldownStarted, CooldownCleared,
		TaskFailed, LogDamaged, Lost,
	}
}

// Known reports whether this version understands the kind.
func (k Kind) Known() bool { return slices.Contains(Kinds(), k) }
