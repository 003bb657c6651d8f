package demo

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/frames"
)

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
	self, err := os.Executable()
	if err != nil {
		return err
	}
	opts.Grace, opts.NoCgroup = grace, true
	eng, err := engine.Open(ctx, opts)
	if err != nil {
		return err
	}
	defer eng.Close()
	for _, r := range cast {
		if err := start(ctx, eng, engine.Spec{Name: r.name, Command: self, Args: r.part.args(), Dir: os.TempDir()}, r.part); err != nil {
			return fmt.Errorf("%s: %w", r.name, err)
		}
	}
	fmt.Println("up")
	_, err = io.Copy(io.Discard, os.Stdin)
	return err
}

// start spawns a server, shakes hands and calls a tool. It returns once the log knows
// of the server's child, or of its crash.
func start(ctx context.Context, eng *engine.Engine, spec engine.Spec, part Part) error {
	sub := eng.Subscribe()
	defer sub.Close()
	srv, err := eng.Spawn(ctx, spec)
	if err != nil {
		return err
	}
	fmt.Fprintf(srv.Stdin(), `{"jsonrpc":"2.0","id":1,"method":%q}`+"\n", frames.MethodInitialize)
	out := bufio.NewReader(srv.Stdout())
	if _, err := out.ReadString('\n'); err != nil {
		return err
	}
	awaited := map[events.Kind]bool{events.Ready: true}
	switch part {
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
