//go:build linux

package main

import (
	"errors"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mcplc/mcplc/engine"
)

const groups = 1000

// holdSleepers is a gateway with no keepers, whose servers will outlive it.
func holdSleepers(dir string) func() {
	eng := open(engine.Options{Dir: dir, NoKeeper: true})
	atOnce(groups, func(i int) {
		must(eng.Spawn(ctx, engine.Spec{Name: strconv.Itoa(i), Command: "sleep", Args: []string{"600"}}))
	})
	return func() { check(eng.Close()) }
}

// orphanGroups leaves the orphans of a crashed gateway, and returns its state directory.
func orphanGroups() string {
	dir := newDir()
	startRole("sleepers", dir).kill()
	return dir
}

func recovery() {
	compare("recovering 1,000 orphaned groups; a bare signal-and-wait loop", 7, target{atMost: 4.5, guard: true}, func() time.Duration {
		dir := orphanGroups()
		var eng *engine.Engine
		took := timed(func() { eng = open(engine.Options{Dir: dir}) })
		defer eng.Close()
		if left := must(eng.Ledgers(ctx)); len(left.Active)+len(left.Orphans) > 0 {
			check(errors.New("the recovery left something"))
		}
		return took
	}, func() time.Duration {
		dir := orphanGroups()
		defer func() { check(open(engine.Options{Dir: dir}).Close()) }() // removes their cgroups
		orphans := must(engine.Inspect(ctx, dir)).Orphans
		return timed(func() {
			var pidfds []int
			for _, in := range orphans {
				pidfds = append(pidfds, must(unix.PidfdOpen(in.PID, 0)))
				check(os.NewSyscallError("kill", unix.Kill(-in.PGID, unix.SIGTERM)))
			}
			for _, fd := range pidfds {
				for ended := 0; ended < 1; {
					ended, _ = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, -1)
				}
				check(unix.Close(fd))
			}
		})
	})
}
