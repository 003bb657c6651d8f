package engine_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log"
	"os/exec"
	"slices"
	"time"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/events"
)

// Open cleans up after a crashed run, and Close ends every server with all it started.
func Example() {
	ctx := context.Background()
	eng, err := engine.Open(ctx, engine.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer eng.Close()

	srv, err := eng.Spawn(ctx, engine.Spec{Name: "everything", Command: "npx", Args: []string{"-y", "@modelcontextprotocol/server-everything"}})
	if err != nil {
		log.Print(err)
		return
	}
	fmt.Fprintln(srv.Stdin(), `{"jsonrpc":"2.0","id":1,"method":"ping"}`)
	fmt.Println(bufio.NewReader(srv.Stdout()).ReadString('\n'))
}

func ExampleEngine_Spawn() {
	var eng *engine.Engine // from engine.Open
	ctx := context.Background()

	srv, err := eng.Spawn(ctx, engine.Spec{
		Name: "time", Scope: "chat-42", Command: "uvx", Args: []string{"mcp-server-time"},
		AllowEnv:     []string{"PATH", "HOME", "LC_*"},
		ReadyTimeout: time.Minute,
		IdleTimeout:  10 * time.Minute,
		Replace:      true,
	})
	var cooldown *engine.CooldownError
	if errors.As(err, &cooldown) {
		log.Printf("try again in %s: %s", cooldown.Left, cooldown.Reason)
		return
	} else if err != nil {
		log.Print(err)
		return
	}
	if exit, err := srv.Wait(ctx); err == nil && exit.Cause == "" {
		log.Printf("it ended unasked; its last words: %q", exit.Stderr)
	}
}

func ExampleEngine_ShutdownScope() {
	var eng *engine.Engine // from engine.Open
	ctx := context.Background()

	if err := eng.ShutdownScope(ctx, "chat-42"); err != nil {
		log.Print(err) // names each server that is not gone
	}
}

func ExampleEngine_Go() {
	var eng *engine.Engine // from engine.Open

	err := eng.Go("reaper", func(ctx context.Context) error {
		for {
			select {
			case <-ctx.Done():
				return nil
			case <-time.After(time.Hour):
				if _, err := eng.Reap(ctx, engine.ReapOptions{}); err != nil {
					return err
				}
			}
		}
	})
	if err != nil {
		log.Print(err)
	}
}

func ExampleEngine_Subscribe() {
	var eng *engine.Engine // from engine.Open

	sub := eng.Subscribe()
	defer sub.Close()
	for e := range sub.Events() {
		if e.Kind == events.KillSent && e.Signal == events.SIGKILL {
			log.Printf("%q had to be killed", e.Server)
		}
	}
}

func ExampleEngine_Track() {
	var eng *engine.Engine // from engine.Open
	ctx := context.Background()

	servers, err := eng.Track(ctx, engine.TrackOptions{
		Spec:  engine.Spec{Name: "time"},
		Match: func(_ int, args []string) bool { return slices.Contains(args, "mcp-server-time") },
	}, func() error {
		return exec.Command("uvx", "mcp-server-time").Start() // some other library
	})
	fmt.Println(len(servers), err)
}
