//go:build unix

package keeper

import (
	"context"
	"errors"
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/codec"
	"github.com/mcplc/mcplc/internal/ptr"
	"github.com/mcplc/mcplc/internal/sys"
	"github.com/mcplc/mcplc/internal/wait"
	"github.com/mcplc/mcplc/platform/internal/proc"
	"github.com/mcplc/mcplc/platform/internal/tree"
)

// statusLag bounds the wait for the status of a leader that is known to have ended.
const statusLag = time.Second

// spareThreads are for reading orders, waiting for children, the poller, signals and the ladder.
const spareThreads = 5

type keeper struct {
	owner   *os.File
	order   Order
	started time.Time
	exited  chan struct{}
	emptied chan struct{} // nil where orphans are not inherited
	job     job
	output  outputPipes

	mu      sync.Mutex
	account [][]byte
}

// keep is the keeper's whole life. It returns the exit status.
func keep(owner *os.File) int {
	k := &keeper{owner: owner, exited: make(chan struct{})}
	if proc.Table.Adopts() {
		if err := adoptOrphans(); err != nil {
			return 1
		}
		k.emptied = make(chan struct{})
	}
	sys.ReserveThreads(spareThreads) // before the hello: if this aborts, the owner does without a keeper
	k.sendReport(Report{Hello: Protocol, CanStay: true})
	files, err := receiveFiles()
	orders := codec.NewDecoder(owner)
	if err == nil {
		err = orders.Decode(&k.order)
	}
	if err != nil {
		return 0 // the owner changed its mind, or died, before anything was started
	}
	started := k.start(files)
	if !started {
		return 0
	}
	kept := tree.New(proc.Table, k.order.Claim, k.emptied)
	go k.collect(kept)
	if k.emptied == nil {
		go kept.Watch(context.Background(), func(tree.Members) {})
	}
	for instruction := Release; ; {
		if err := orders.Decode(&instruction); err != nil {
			break
		}
		switch instruction {
		case Release:
			return 0
		case Stay:
			k.output.drain()
			_ = orders.Decode(&k.order.Claim.Members) // its children are proof enough
			k.takeAccount(time.Time{})                // dropped: the owner has recorded these events
			return k.stay(tree.New(proc.Table, k.order.Claim, k.emptied))
		case Suspend, SuspendAlike:
			k.suspendOwner(kept, instruction)
		default:
			k.endForOwner(kept, instruction)
		}
	}
	died := time.Now()
	k.output.drain()
	closing := k.end(kept)
	if closing.Shares() {
		k.recordAside(died)
		return k.stay(kept)
	}
	return k.handOver(died)
}

// stay watches over the back ends that a closed instance has left to their users. What it
// cannot end stays in the shared ledger, for a reap.
func (k *keeper) stay(kept *tree.Tree) int {
	_ = os.Chdir("/") // so as not to keep a file system busy
	k.order.Claim.Cleanup.Containers = nil
	peers := newPeers()
	for {
		closing := kept.EndUnused(peers, func(step events.Event) {
			if step.Kind == events.KillSent {
				step.Reason = "its last user had left"
				k.note(step)
			}
		})
		if !closing.Shares() {
			if closing.Kind == events.Reaped {
				closing.Kind = events.SharedEnded
			}
			k.note(closing)
			return k.handOver(time.Time{})
		}
	}
}

func (k *keeper) sendReport(r Report) {
	if data, err := codec.Marshal(r); err == nil {
		_, _ = k.owner.Write(data) // the owner's death is noticed by reading
	}
}

func (k *keeper) start(files []*os.File) bool {
	k.started = time.Now()
	leader, boxed, err := k.startLeader(files)
	if !k.order.Command.Attached { // or the streams are not pipes of the owner's
		k.output = holdOutput(files[1], files[2])
	}
	for _, f := range files {
		_ = f.Close() // nothing was written
	}
	if err != nil {
		var errno syscall.Errno
		errors.As(err, &errno)
		k.sendReport(Report{Errno: int(errno), Failure: err.Error()})
		return false
	}
	k.order.Claim.Leader = leader.Process()
	containment := containment(boxed)
	k.note(events.Event{
		Kind: events.Spawned, Time: k.started, PID: leader.PID, PGID: leader.PGID,
		Leader: ptr.To(leader.Process()), Containment: containment,
	})
	k.sendReport(Report{Started: &leader, Containment: containment})
	return true
}

func containment(boxed bool) events.Containment {
	switch {
	case !proc.Table.Adopts():
		return events.ContainedByWatcher
	case boxed:
		return events.ContainedByKeeperCgroup
	}
	return events.ContainedByKeeper
}

// collect waits for every child, born or inherited, until there is none. After the
// leader it first looks for others without blocking, so that the usual end, with
// nothing left, reaches the owner as one message.
func (k *keeper) collect(kept *tree.Tree) {
	var news Report
	for {
		options := k.waitOptions()
		if news.Exited != nil {
			options |= unix.WNOHANG
		}
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, options, nil)
		if pid > 0 {
			lives := k.followJob(kept, pid, status)
			if lives {
				continue
			}
		}
		if pid == k.order.Claim.Leader.PID && !wait.Closed(k.exited) && news.Exited == nil {
			news.Exited = ptr.To(proc.StatusOf(status))
			k.note(events.Event{
				Kind: events.Exited, Time: time.Now(), PID: pid, Duration: time.Since(k.started),
				ExitCode: news.Exited.Code, Signal: news.Exited.Signal,
			})
			continue
		}
		if errors.Is(err, unix.EINTR) || pid > 0 && news.Exited == nil {
			continue
		}
		news.Emptied = err != nil && k.emptied != nil
		if news.Emptied {
			close(k.emptied)
		}
		if news.Exited != nil {
			close(k.exited)
		}
		k.sendReport(news)
		news = (Report{})
		if err != nil {
			return
		}
	}
}

// endForOwner stands in for an owner that lives, but cannot reach the tree.
func (k *keeper) endForOwner(kept *tree.Tree, instruction Instruction) {
	ctx, hurry := context.WithCancel(context.Background())
	defer hurry()
	if instruction == Kill {
		hurry()
	}
	var steps [][]byte
	note := func(e events.Event) { steps = appendEncoded(steps, e) }
	note(kept.End(ctx, false, note))
	k.sendReport(Report{Steps: steps})
}

// end runs the ladder from memory. The owner's death has closed the leader's stdin.
func (k *keeper) end(kept *tree.Tree) events.Event {
	kept.Ask(context.Background(), "", func() {}, k.exited, k.note)
	closing := kept.End(context.Background(), true, k.note)
	wait.Within(statusLag, k.exited)
	k.note(closing)
	return closing
}

func (k *keeper) note(e events.Event) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.account = appendEncoded(k.account, e)
}

func appendEncoded(list [][]byte, e events.Event) [][]byte {
	if data, err := events.Encode(&e); err == nil {
		return append(list, data)
	}
	return list
}
