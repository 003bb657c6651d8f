package demo

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"
	"time"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/frames"
)

// PlayFlag is the demo command's hidden flag that names a [Part].
const PlayFlag = "play"

// Part is one of the demo's processes.
type Part string

const (
	bareGateway Part = "bare-gateway"
	keptGateway Part = "kept-gateway"

	deaf     Part = "deaf"     // a server that ignores the end of its stdin
	stubborn Part = "stubborn" // one that ignores SIGTERM too
	launcher Part = "launcher" // like npx: a parent that passes no signal on to its deaf child
	litterer Part = "litterer" // a polite server that leaves a helper in another session
	hider    Part = "hider"    // a polite server whose helper is forked twice, with no environment
	flaky    Part = "flaky"    // a server that crashes on its first tool call
	middle   Part = "middle"   // the hider's first fork
	helper   Part = "helper"
)

// catchesDaemons is false where a hider could escape, and the demo would leak.
const catchesDaemons = runtime.GOOS == "linux" || runtime.GOOS == "windows"

func (p Part) args() []string { return []string{"demo", "--" + PlayFlag, string(p)} }

// Play plays a part. The gateways use the state directory dir.
func Play(part Part, dir string) error {
	// Whatever befalls the demo, none of its processes lives long.
	time.AfterFunc(2*timeout, func() { os.Exit(1) })
	switch part {
	case bareGateway:
		return playGateway(engine.Options{Dir: dir, NoKeeper: true},
			role{"database", flaky}, role{"files", launcher}, role{"search", stubborn}, role{"browser", litterer})
	case keptGateway:
		indexer := role{"indexer", litterer}
		if catchesDaemons {
			indexer.part = hider
		}
		return playGateway(engine.Options{Dir: dir}, role{"files", launcher}, indexer)
	case stubborn, helper:
		signal.Notify(make(chan os.Signal, 1), syscall.SIGTERM, os.Interrupt, syscall.SIGHUP)
		fallthrough
	case deaf:
		_ = serve(part) // what it is asked makes no difference
		select {}
	case launcher:
		cmd := child(deaf)
		cmd.Stdin, cmd.Stdout = os.Stdin, os.Stdout
		return cmd.Run()
	case litterer:
		return errors.Join(detached(child(helper)).Start(), serve(part))
	case hider:
		return errors.Join(child(middle).Run(), serve(part))
	case middle:
		cmd := detached(child(helper))
		cmd.Env = []string{}
		return cmd.Start()
	case flaky:
		return serve(part)
	}
	return fmt.Errorf("the demo has no part %q", part)
}

func child(part Part) *exec.Cmd { return exec.Command(os.Args[0], part.args()...) }

// serve answers every request with an empty result, until stdin ends.
func serve(part Part) error {
	var scanner frames.Scanner
	lines := bufio.NewScanner(os.Stdin)
	for lines.Scan() {
		var request frames.Frame
		scanner.Scan([]byte(lines.Text()+"\n"), func(f frames.Frame) { request = f })
		if part == flaky && request.Method == frames.MethodCallTool {
			fmt.Fprintln(os.Stderr, "Error: connect ECONNREFUSED, is the database up?")
			os.Exit(1)
		}
		fmt.Printf(`{"jsonrpc":"2.0","id":%s,"result":{}}`+"\n", request.ID)
	}
	return lines.Err()
}

// grace is shorter than the default, to keep the show short.
const grace = 500 * time.Millisecond

type role struct {
	name string
	part Part
}

// playGateway starts servers, says so on stdout, and waits to be killed.
func playGateway(opts engine.Options, cast ...role) error {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	opts.Grace, opts.NoCgroup = grace, true
	eng, err := engine.Open(ctx, opts)
	if err != nil {
		return err
	}
	defer eng.Close()
	for _, r := range cast {
		if err := r.start(ctx, eng); err != nil {
			return fmt.Errorf("%s: %w", r.name, err)
		}
	}
	fmt.Println("up")
	_, err = io.Copy(io.Discard, os.Stdin)
	return err
}

// start spawns a server, shakes hands and calls a tool. It returns once the log knows
// of the server's child, or of its crash.
func (r role) start(ctx context.Context, eng *engine.Engine) error {
	sub := eng.Subscribe()
	defer sub.Close()
	srv, err := eng.Spawn(ctx, engine.Spec{Name: r.name, Command: os.Args[0], Args: r.part.args(), Dir: os.TempDir()})
	if err != nil {
		return err
	}
	fmt.Fprintf(srv.Stdin(), `{"jsonrpc":"2.0","id":1,"method":%q}`+"\n", frames.MethodInitialize)
	out := bufio.NewReader(srv.Stdout())
	if _, err := out.ReadString('\n'); err != nil {
		return err
	}
	awaited := map[events.Kind]bool{events.Ready: true}
	switch r.part {
	case flaky:
		fmt.Fprintf(srv.Stdin(), `{"jsonrpc":"2.0","id":2,"method":%q,"params":{"name":"query"}}`+"\n", frames.MethodCallTool)
		_, _ = io.Copy(io.Discard, out) // until it is gone
		awaited[events.Reaped] = true
	case launcher, litterer:
		awaited[events.DescendantsSeen] = true
	}
	for len(awaited) > 0 {
		select {
		case e := <-sub.Events():
			if e.Instance == srv.ID() {
				delete(awaited, e.Kind)
			}
		case <-ctx.Done():
			return errors.New("it took too long")
		}
	}
	return nil
}
