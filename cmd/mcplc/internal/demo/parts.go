package demo

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"
	"time"

	"github.com/mcplc/mcplc/engine"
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
