//go:build linux

package main

import (
	"fmt"
	"io/fs"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/usage"
	"github.com/mcplc/mcplc/projector"
	"github.com/mcplc/mcplc/store"
)

// recordedRoundTrip holds a round trip against that of the last release that recorded no call.
func recordedRoundTrip() {
	const release = "9b2e5f2"
	before := wrapped(newDir(), polite()...)
	before[0] = filepath.Join(newDir(), "mcplc")
	build(release, before[0])
	// The mean, since the lines are written in bursts that a median would not see.
	calls := func(command []string) trial {
		const n = 5000
		return func() time.Duration {
			p := start(command).ask(initialize)
			defer p.close()
			return timed(func() { p.repeat(n, echoCall) }) / n
		}
	}
	compare("a request's mean round trip, on record; with release "+release, 21, target{atMost: 1.1}, calls(wrapped(newDir(), polite()...)), calls(before))
}

func (p *peer) repeat(n int, request string) {
	for range n {
		p.ask(request)
	}
}

func millionCalls() {
	dir := newDir()
	p := start(wrapped(dir, polite()...)).ask(initialize)
	defer p.close()
	held := func() (memory, disk float64) {
		check(filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, _ error) error {
			if info, err := entry.Info(); err == nil { // a part may just have gone
				disk += mebibytes(info.Size())
			}
			return nil
		}))
		return mebibytes(pss(p.cmd.Process.Pid)), disk
	}
	took := timed(func() { p.repeat(million/10, echoCall) })
	memory, disk := held()
	took += timed(func() { p.repeat(million-million/10, echoCall) })
	laterMemory, laterDisk := held()
	const both = "%.1f MiB of PSS, %.1f MiB of disk"
	row("a wrapper after a million calls; after 100,000", fmt.Sprintf(both, laterMemory, laterDisk), fmt.Sprintf(both, memory, disk), "", "flat", met(laterMemory <= memory+1 && laterDisk <= disk+1))
	synced := 0
	scan(dir, func(e *events.Event) {
		if e.Kind == events.UsageSeen {
			synced++
		}
	})
	row("the same: synced events for those calls, in "+short(took), fmt.Sprint(synced), "", "", "≤ 6, and 1 a minute", met(synced <= 6+int(took.Minutes())))
}

// usageOfAMonth has every session call five tools in each of ten different minutes.
func usageOfAMonth() {
	const sessions, month = 5000, 30 * 24 * time.Hour
	dir := newDir()
	log := must(store.Open(dir, &projector.Ledgers{}, store.Options{}))
	for i := range sessions {
		check(log.Update(ctx, func(emit store.Emit) error {
			writeSession(emit, fmt.Sprint("server", i%20), time.Now().Add(-month+month/sessions*time.Duration(i)-time.Hour))
			return nil
		}))
	}
	check(log.Close())
	var cpu []time.Duration
	for range 5 {
		cmd := exec.Command(mcplc(), "usage", "--dir", dir, "--since", "31d", "--json")
		n := strings.Count(string(must(cmd.Output())), `"calls": 37500,`)
		if n != 20 {
			check(fmt.Errorf("%d servers have all their calls", n))
		}
		cpu = append(cpu, cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime())
	}
	row("CPU time of `usage` over a month of 5,000 sessions with 150 calls each", short(median(cpu)), "", "", "≤ 1s", met(median(cpu) <= time.Second))
}

// writeSession repeats the first instance of the sample, with calls after its handshake.
func writeSession(emit store.Emit, server string, now time.Time) {
	run, instance, first := events.RunID(uuid.NewString()), events.InstanceID(uuid.NewString()), events.InstanceID("")
	for _, e := range sample() {
		if first == "" {
			first = e.Instance
		}
		if e.Instance != "" && e.Instance != first {
			continue
		}
		if e.Instance != "" {
			e.Instance, e.Server = instance, server
		}
		e.Run, e.Time = run, now
		emit(e)
		var meter usage.Meter
		for minute := 0; minute < 10 && e.Kind == events.Ready; minute++ {
			now = now.Add(time.Minute)
			for i := range 15 {
				meter.Count(&usage.Call{Time: now, Method: "tools/call", Tool: fmt.Sprint("some_tool_", i%5), Duration: time.Duration(1+i*i) * time.Millisecond, Outcome: usage.OK})
			}
			meter.Sample(now, uint64(60+minute*10)<<20, time.Duration(minute)*time.Second)
			emit(events.Event{Kind: events.UsageSeen, Time: now, Run: run, Instance: instance, Server: server, Usage: meter.Take()})
		}
	}
}
