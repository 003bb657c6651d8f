//go:build linux

package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/events"
)

// churn counts what a tree writes whose members change all the time, against a record of
// every change that a sample shows.
func churn() {
	const period, pause = 2 * time.Minute, 2 * time.Second
	dir := newDir()
	eng := open(engine.Options{Dir: dir})
	written := eng.Subscribe()
	must(eng.Spawn(ctx, engine.Spec{Name: "churn", Command: "sh", Args: []string{"-c",
		"for i in $(seq 40); do sleep 600 & done; while sleep 1; do :; done"}}))
	var last []events.Process
	changes, records := 0, 0
	for range period / pause {
		time.Sleep(pause)
		now := must(engine.Inspect(ctx, dir)).Active[0].Processes
		if !slices.EqualFunc(now, last, func(a, b events.Process) bool { return a.Same(b.Identity) }) {
			changes++
		}
		last = now
	}
	check(eng.Close())
	for e := range written.Events() {
		if e.Kind == events.DescendantsSeen {
			records++
		}
	}
	ratio := float64(records) / float64(changes)
	row("synced events in two minutes of 40 steady children and a short-lived one; one for each change",
		fmt.Sprint(records), fmt.Sprint(changes), fmt.Sprintf("%.2f×", ratio), "≤ 0.1×", met(ratio <= 0.1))
}
