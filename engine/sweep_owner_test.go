//go:build linux

package engine

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/fixture"
	"github.com/mcplc/mcplc/projector"
	"github.com/mcplc/mcplc/store"
)

const (
	sweepArg = "mcplc-sweep"
	// sweepScript needs every rung: nothing heeds the end of stdin, the leader dies of
	// SIGTERM and its child only of SIGKILL. A shell, because hundreds are started.
	sweepScript = `exec 3<>fifo; trap '' TERM; (read x <&3) & trap - TERM; echo up; read x <&3`
	// atRunning is the boundary between spawn and stop, once the tree is on record.
	atRunning = "running"
)

// sweepPart is what a process of the sweep is to do in its working directory.
type sweepPart struct {
	// Instance is the id of the server to spawn and stop. Without one it only recovers.
	Instance events.InstanceID
	NoKeeper bool
	// StopKeeper leaves the keeper stopped, so that recovery has to wake it.
	StopKeeper bool
	// It kills itself at its Nth boundary, or else at the first that is named At.
	N  int
	At string
}

func init() {
	if len(os.Args) == 3 && os.Args[1] == sweepArg {
		var part sweepPart
		fixture.SelfDestruct()
		fixture.Must(json.Unmarshal([]byte(os.Args[2]), &part))
		part.play()
		fixture.Exit(0)
	}
}

func (p sweepPart) play() {
	ctx, f := context.Background(), &fuse{part: p}
	opts, err := Options{Dir: os.Getenv("MCPLC_DIR"), Grace: 10 * time.Millisecond, NoKeeper: p.NoKeeper, NoCgroup: true, LockTimeout: fixture.Patience}.withDefaults()
	fixture.Must(err)
	sys, err := newLocal(opts.Dir)
	fixture.Must(err)
	eng, err := open(ctx, opts, &fusedSystem{system: sys, fuse: f}, func(l *projector.Ledgers, o store.Options) (journal, error) {
		log, err := store.Open(opts.Dir, l, o)
		return &fusedJournal{journal: log, fuse: f}, err
	})
	fixture.Must(err)
	if p.Instance != "" {
		news := eng.Subscribe()
		srv, err := eng.Spawn(ctx, Spec{Name: "swept", Command: "sh", Args: []string{"-c", sweepScript}})
		fixture.Must(err)
		_, err = bufio.NewReader(srv.Stdout()).ReadString('\n')
		fixture.Must(err)
		for e := range news.Events() {
			if e.Kind == events.DescendantsSeen {
				break
			}
		}
		if keeper := srv.cleanup.Keeper.PID; p.StopKeeper && keeper != 0 {
			fixture.Must(syscall.Kill(keeper, syscall.SIGSTOP))
		}
		f.pass(atRunning)
		fixture.Must(srv.Stop(ctx))
	}
	fixture.Must(eng.Close())
}

// fuse counts boundaries. It tells the test of each, and of each acknowledged event, on stdout.
type fuse struct {
	part   sweepPart
	mu     sync.Mutex
	passed int
}

func (f *fuse) pass(boundary string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	fmt.Println("at", boundary)
	f.passed++
	if f.passed == f.part.N || boundary == f.part.At {
		fixture.Must(syscall.Kill(os.Getpid(), syscall.SIGKILL))
		time.Sleep(fixture.Patience)
	}
}

// around passes the boundary before an effect, and returns what passes the one after.
func (f *fuse) around(effect string) func() {
	f.pass("before " + effect)
	return func() { f.pass("after " + effect) }
}

// receipt names an event in both processes.
func receipt(e events.Event) string {
	return fmt.Sprint(e.Kind, " ", e.Run, " ", e.Instance, " ", e.Signal)
}
