//go:build unix

package keeper

import (
	"os"
	"os/signal"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/wait"
	"github.com/mcplc/mcplc/platform/internal/proc"
	"github.com/mcplc/mcplc/platform/internal/tree"
)

// ignoredAtBirth holds those of the signals that a keeper catches which its owner ignores.
var ignoredAtBirth []os.Signal

// startLeader starts the command. A host's keeper was born in the owner's session and process
// group so that the host would be, and then leaves them. Out there no signal to the job reaches
// it. And a parent in another session does not count when the kernel asks whether a group is
// orphaned, so job control is as it would be without a keeper.
func (k *keeper) startLeader(files []*os.File) (leader tree.Info, boxed bool, err error) {
	if k.order.Command.Attached {
		for _, sig := range ignoredAtBirth {
			signal.Ignore(sig) // for the host to inherit, as under nohup
		}
		defer func() { _, _ = unix.Setsid() }() // fails only for the leader of a group
	}
	return proc.Start(k.order.Command, files, k.order.Claim.Cleanup.Box)
}

// waitOptions are those that wait needs to report an attached leader's stops.
func (k *keeper) waitOptions() int {
	if k.order.Command.Attached {
		return waitAll | unix.WUNTRACED | unix.WCONTINUED
	}
	return waitAll
}

// job has the owner stop and continue with its leader, so that a shell, which waits for the
// owner, sees the job stopped exactly while the leader is. The owner chooses its moment, but
// both signals come from here, so that they cannot cross.
type job struct {
	mu sync.Mutex
	// stoppedBy is empty while the leader runs.
	stoppedBy    events.Signal
	ownerStopped bool
}

// followJob takes a child's status, and reports whether the child lives on. Its bits are read
// by hand, as on the BSDs the methods take SIGSTOP for a continuation.
func (k *keeper) followJob(kept *tree.Tree, pid int, status unix.WaitStatus) (lives bool) {
	const stopMark, linuxContinued, cont = 0x7f, 0xffff, unix.WaitStatus(unix.SIGCONT)
	continued := status == linuxContinued || status == cont<<8|stopMark || status == cont
	stopped := !continued && status&0xff == stopMark
	if pid != k.order.Claim.Leader.PID || wait.Closed(k.exited) {
		return stopped || continued
	}
	k.job.mu.Lock()
	defer k.job.mu.Unlock()
	if stopped {
		k.job.stoppedBy = events.Signal(unix.SignalName(unix.Signal(status >> 8 & 0xff)))
	} else {
		k.job.stoppedBy = ""
		if k.job.ownerStopped {
			k.job.ownerStopped = false
			kept.SignalOwner(events.SIGCONT)
		}
	}
	if stopped || continued {
		k.sendReport(Report{Stopped: k.job.stoppedBy, Continued: continued})
	}
	return stopped || continued
}

// suspendOwner stops the owner, unless the leader has gone on meanwhile.
func (k *keeper) suspendOwner(kept *tree.Tree, how Instruction) {
	k.job.mu.Lock()
	defer k.job.mu.Unlock()
	sig := k.job.stoppedBy
	if sig == "" {
		return
	} else if how == Suspend {
		sig = "SIGSTOP"
	}
	k.job.ownerStopped = true
	kept.SignalOwner(sig)
}
