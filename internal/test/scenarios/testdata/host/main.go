// Host embeds the engine and has no code for the keeper. Its arguments are a state
// directory and a server's command line. It runs until its stdin ends.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"time"

	"github.com/mcplc/mcplc/engine"
)

func main() { Serve() }

// Serve is also the entry of the plugin and of the shared library.
func Serve() {
	ctx := context.Background()
	eng, err := engine.Open(ctx, engine.Options{Dir: os.Args[1], Grace: 100 * time.Millisecond, NoCgroup: true})
	if err != nil {
		log.Fatal(err)
	}
	defer eng.Close()
	srv, err := eng.Spawn(ctx, engine.Spec{Name: "hosted", Command: os.Args[2], Args: os.Args[3:]})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("spawned", srv.ID())
	_, _ = io.Copy(io.Discard, os.Stdin)
}
