// Package demo crashes a real gateway twice and shows its servers being cleaned up.
// The gateway and the servers are this same executable, playing parts.
package demo

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/text"
	"github.com/mcplc/mcplc/platform"
	"github.com/mcplc/mcplc/replay"
	"github.com/mcplc/mcplc/store"
)

// timeout bounds the whole show.
const timeout = time.Minute

// Show is one performance.
type Show struct {
	Out io.Writer
	// Page, if set, is where WritePage is to write the timeline.
	Page           string
	WritePage      func(context.Context, string, *replay.Explanation) error
	PrintInstances func(io.Writer, []engine.InstanceStatus) error

	dir string
}

// Run performs it, and cleans up also if ctx ends first.
func (s Show) Run(ctx context.Context) (err error) {
	s.dir, err = os.MkdirTemp("", "mcplc-demo-")
	if err != nil {
		return err
	}
	defer func() {
		if ctx.Err() != nil {
			err = errors.New("interrupted")
		}
		err = errors.Join(err, s.cleanUp())
	}()
	bounded, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for _, act := range []func(context.Context) error{s.recoverByReplay, s.recoverByKeeper, s.explain} {
		if err := act(bounded); err != nil {
			return err
		}
	}
	return nil
}

func (s Show) recoverByReplay(ctx context.Context) error {
	s.say("1. A gateway starts badly behaved servers. It has no keepers, only the log.")
	if _, err := s.crash(ctx, bareGateway); err != nil {
		return err
	}
	status, err := engine.Inspect(ctx, s.dir)
	if err != nil {
		return err
	}
	left := processesOf(status.Orphans)
	s.say("2. The gateway is killed with SIGKILL. Processes that live on as orphans: %d.", len(left))
	if err := s.table(status.Orphans); err != nil {
		return err
	}
	began := time.Now()
	eng, err := engine.Open(ctx, engine.Options{Dir: s.dir})
	if err != nil {
		return err
	}
	if err := eng.Close(); err != nil {
		return err
	}
	s.say("3. The next run replays the log and reaps them. That took %s. Still alive: %d.", text.Duration(time.Since(began)), alive(left))
	return s.printLog(ctx)
}

func (s Show) recoverByKeeper(ctx context.Context) error {
	act := "4. Again, with keepers, as by default."
	if catchesDaemons {
		act += " The indexer hides a daemon that no scan could tie to it."
	}
	s.say("%s", act)
	running, err := s.crash(ctx, keptGateway)
	if err != nil {
		return err
	}
	began, left := time.Now(), processesOf(running)
	for _, in := range running {
		if err := platform.Await(ctx, in.Cleanup.Keeper); err != nil {
			return err
		}
	}
	for _, p := range left {
		if err := platform.Await(ctx, p.Identity); err != nil {
			return err
		}
	}
	s.say("5. The gateway is killed again, and no run follows. After %s, still alive: %d of %d.", text.Duration(time.Since(began)), alive(left), len(left))
	return nil
}

func (s Show) explain(ctx context.Context) error {
	s.say("6. What happened? This is 'mcplc explain'.")
	explanation, err := replay.Explain(ctx, s.dir, replay.Query{})
	if err != nil {
		return err
	}
	if err := s.indented(explanation.WriteText); err != nil || s.Page == "" {
		return err
	}
	return s.WritePage(ctx, s.Page, explanation)
}

// crash starts a gateway, shows its servers once they are up, and kills it.
func (s Show) crash(ctx context.Context, gateway Part) ([]engine.InstanceStatus, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, self, append(gateway.args(), "--dir", s.dir)...)
	var complaint bytes.Buffer
	cmd.Stderr = &complaint
	// The gateway closes by itself if this pipe does, should the demo be killed.
	if _, err := cmd.StdinPipe(); err != nil {
		return nil, err
	}
	out, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	_, upErr := bufio.NewReader(out).ReadString('\n')
	status, err := engine.Inspect(ctx, s.dir)
	_ = cmd.Process.Kill() // it may have failed by itself
	_ = cmd.Wait()
	if upErr != nil {
		return nil, fmt.Errorf("the demo's gateway did not start: %s", strings.TrimSpace(complaint.String()))
	} else if err != nil {
		return nil, err
	}
	return status.Active, s.table(status.Active)
}

func (s Show) printLog(ctx context.Context) error {
	reader, err := store.NewReader(s.dir)
	if err != nil {
		return err
	}
	return s.indented(func(w io.Writer) error {
		crashed := false
		return reader.Scan(ctx, 1, func(e *events.Event) error {
			crashed = crashed || e.Kind == events.RunCrashed
			if crashed {
				fmt.Fprintln(w, replay.Line(e, time.Local))
			}
			return nil
		})
	})
}

// cleanUp goes straight to SIGKILL for whatever an interruption has left. If anything
// survives that, the log stays for 'mcplc reap'.
func (s Show) cleanUp() error {
	eng, err := engine.Open(context.Background(), engine.Options{Dir: s.dir, Recovery: engine.RecoverOnRequest})
	if err == nil {
		hurry, now := context.WithCancel(context.Background())
		now()
		_, err = eng.Reap(hurry, engine.ReapOptions{})
		err = errors.Join(err, eng.Close())
	}
	if err != nil {
		return fmt.Errorf("%w; try 'mcplc reap --dir %s'", err, s.dir)
	}
	return os.RemoveAll(s.dir)
}

func (s Show) say(format string, args ...any) { fmt.Fprintf(s.Out, format+"\n\n", args...) }

func (s Show) table(instances []engine.InstanceStatus) error {
	return s.indented(func(w io.Writer) error { return s.PrintInstances(w, instances) })
}

func (s Show) indented(write func(io.Writer) error) error {
	var text strings.Builder
	if err := write(&text); err != nil {
		return err
	}
	for line := range strings.Lines(text.String()) {
		fmt.Fprintln(s.Out, strings.TrimRight("   "+line, " \n"))
	}
	_, err := fmt.Fprintln(s.Out)
	return err
}

func processesOf(instances []engine.InstanceStatus) (all []events.Process) {
	for _, in := range instances {
		all = append(all, in.Processes...)
	}
	return all
}

// alive asks the process table, not the log.
func alive(processes []events.Process) int {
	return len(slices.DeleteFunc(slices.Clone(processes), func(p events.Process) bool {
		now, err := platform.Reread(platform.Local(), p.Identity)
		return errors.Is(err, platform.ErrGone) || now.Ended
	}))
}
