// Command gateway writes the events that only a host of the library can, and dies.
package main

import (
	"context"
	"errors"
	"log"
	"os/exec"

	"github.com/mcplc/mcplc/engine"
)

func main() {
	ctx := context.Background()
	eng, err := engine.Open(ctx, engine.Options{NoCgroup: true})
	check(err)
	check(eng.Go("reconnect", func(context.Context) error { return errors.New("the upstream is gone") }))
	child := exec.Command("sleep", "600")
	check(child.Start())
	_, err = eng.Adopt(ctx, child.Process.Pid, engine.Spec{Name: "legacy", Scope: "work"})
	check(err)
	_, err = eng.Spawn(ctx, engine.Spec{Name: "notes", Scope: "work", Command: "sleep", Args: []string{"600"}})
	check(err)
	log.Fatal("the gateway dies without closing its engine")
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
