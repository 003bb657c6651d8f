//go:build unix

package platform

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/fxamacker/cbor/v2"
	"golang.org/x/sys/unix"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/codec"
	"github.com/mcplc/mcplc/platform/internal/keeper"
	"github.com/mcplc/mcplc/platform/internal/proc"
)

const (
	helloLimit   = 2 * time.Second
	startLimit   = 10 * time.Second
	releaseLimit = 2 * time.Second
)

// keeperLink is the owner's side of a keeper.
type keeperLink struct {
	id      events.Identity
	socket  *os.File
	reports *cbor.Decoder
	// ordered is set once the keeper may have started something.
	ordered bool
	// canStay is what the keeper has said of itself, and stays is set once it was told to.
	canStay, stays bool
	// linked ends at release, and listening is closed when listen has returned.
	linked    context.Context
	unlink    context.CancelFunc
	listening chan struct{}
	steps     chan [][]byte
	stops     suspensions
}

func startKeeper(plan Plan) (*keeperLink, error) {
	path, err := KeeperExecutable(plan.KeeperPath)
	if err != nil {
		return nil, err
	}
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer null.Close()
	pair, err := keeper.Socketpair()
	if err != nil {
		return nil, os.NewSyscallError("socketpair", err)
	}
	_ = unix.SetNonblock(pair[0], true) // cannot fail on a new socket
	ours, theirs := os.NewFile(uintptr(pair[0]), "keeper"), os.NewFile(uintptr(pair[1]), "owner")
	defer theirs.Close()
	// One processor spares the keeper threads and memory. The leader gets its own
	// environment, with the order.
	env := append([]string{"GOMAXPROCS=1"}, os.Environ()...)
	command := Command{Path: path, Args: []string{keeper.Name, keeper.KeepFlag}, Env: env, Attached: plan.Attached}
	p, _, err := proc.Start(command, []*os.File{null, null, null, theirs}, "")
	if err != nil {
		_ = ours.Close() // nothing was written
		return nil, fmt.Errorf("start %s: %w", path, err)
	}
	k := &keeperLink{id: p.Identity, socket: ours, reports: codec.NewDecoder(ours)}
	k.linked, k.unlink = context.WithCancel(context.Background())
	return k, nil
}

func (k *keeperLink) receive(ctx context.Context, limit time.Duration) (r keeper.Report, err error) {
	_ = k.socket.SetDeadline(time.Now().Add(limit)) // the socket is open and pollable
	expired := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		_ = k.socket.SetDeadline(time.Unix(1, 0))
		close(expired)
	})
	err = k.reports.Decode(&r)
	stopped := stop()
	if !stopped {
		<-expired
	}
	_ = k.socket.SetDeadline(time.Time{})
	return r, err
}

// greet waits for the keeper's hello, and answers with the leader's descriptors.
func (k *keeperLink) greet(ctx context.Context, stdio []*os.File) error {
	switch r, err := k.receive(ctx, helloLimit); {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return fmt.Errorf("the keeper did not answer within %s; set KeeperPath to an mcplc binary", helloLimit)
	case err != nil:
		return errors.New("the keeper ended without answering; set KeeperPath to an mcplc binary")
	case r.Hello != keeper.Protocol:
		return fmt.Errorf("the keeper speaks protocol %d, not %d; use an mcplc of this version", r.Hello, keeper.Protocol)
	default:
		k.canStay = r.CanStay
	}
	return keeper.SendFiles(k.socket, stdio)
}

func (k *keeperLink) start(order Order) (*Leader, error) {
	data, err := codec.Marshal(order)
	if err != nil {
		return nil, err
	}
	k.ordered = true
	_ = k.socket.SetDeadline(time.Now().Add(startLimit))
	_, _ = k.socket.Write(data) // a failure shows as silence
	r, err := k.receive(context.Background(), startLimit)
	switch {
	case err != nil:
		return nil, ErrMaybeStarted
	case r.Errno != 0:
		return nil, unix.Errno(r.Errno)
	case r.Started == nil:
		return nil, errors.New(r.Failure)
	}
	exited, emptied, lost := make(chan Status, 1), make(chan struct{}), make(chan struct{})
	leader := &Leader{Info: *r.Started, Containment: r.Containment, Exited: exited, KeeperLost: lost}
	if proc.Table.Adopts() {
		leader.Emptied = emptied
	}
	leader.Delegate = func(hurry bool) [][]byte { return k.delegate(order.Claim.Cleanup.Grace, hurry) }
	if k.canStay {
		leader.Entrust = k.entrust
	}
	k.listening, k.steps = make(chan struct{}), make(chan [][]byte, 1)
	k.stops = suspensions{link: k, stopped: make(chan func(), 1)}
	leader.Stopped = k.stops.stopped
	go k.listen(leader.Identity, exited, emptied, lost)
	return leader, nil
}

// listen passes the keeper's reports on. If the keeper dies it watches the leader
// itself, whose status then goes to a stranger.
func (k *keeperLink) listen(leader events.Identity, exited chan<- Status, emptied, lost chan<- struct{}) {
	defer close(k.listening)
	running, holding := true, true
	for {
		var r keeper.Report
		if err := k.reports.Decode(&r); err != nil {
			k.stops.end()
			break
		}
		k.stops.follow(r)
		if r.Steps != nil && len(k.steps) == 0 {
			k.steps <- r.Steps
		}
		if r.Emptied && holding {
			holding = false
			close(emptied)
		}
		if r.Exited != nil && running {
			running = false
			exited <- *r.Exited
		}
	}
	if k.linked.Err() != nil {
		return
	}
	ended := awaitWithRetry(k.linked, k.id)
	if !ended {
		return
	}
	proc.Collect(k.id)
	close(lost)
	if !running {
		return
	}
	ended = awaitWithRetry(k.linked, leader)
	if ended {
		exited <- Status{}
	}
}

func (k *keeperLink) delegate(grace time.Duration, hurry bool) [][]byte {
	instruction := keeper.End
	if hurry {
		instruction, grace = keeper.Kill, 0
	}
	if err := k.instruct(instruction); err != nil {
		return nil
	}
	select {
	case steps := <-k.steps:
		return steps
	case <-time.After(grace + KillLimit + releaseLimit):
		return nil
	}
}

func (k *keeperLink) instruct(instruction keeper.Instruction) error {
	_ = k.socket.SetWriteDeadline(time.Now().Add(releaseLimit)) // if it is closed, so says Write
	_, err := k.socket.Write([]byte{byte(instruction)})
	return err
}

func (k *keeperLink) entrust(spared []events.Process) {
	data, err := codec.Marshal(spared)
	if err != nil {
		return
	}
	if err := k.instruct(keeper.Stay); err == nil {
		_, _ = k.socket.Write(data) // the keeper can do without the list
		k.stays = true
	}
}

// release lets the keeper go without its ladder.
func (k *keeperLink) release() {
	k.unlink()
	if k.ordered && !k.stays {
		_ = k.instruct(keeper.Release) // it may be dead already
	}
	_ = k.socket.Close()
	if k.listening != nil {
		<-k.listening
	}
	if k.stays {
		go func() {
			awaitWithRetry(context.Background(), k.id)
			proc.Collect(k.id)
		}()
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), releaseLimit)
	defer cancel()
	ended := false
	if k.ordered {
		ended = awaitWithRetry(ctx, k.id)
	}
	if !ended {
		k.abort()
	}
	proc.Collect(k.id)
}

// abort kills a keeper that holds nothing of the server's.
func (k *keeperLink) abort() {
	k.unlink()
	_ = k.socket.Close() // it may be closed already
	if p, err := Reread(proc.Table, k.id); err == nil && p.PPID == os.Getpid() {
		proc.Abort(k.id.PID)
	}
}
