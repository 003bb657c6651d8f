//go:build linux

package main

import (
	"fmt"
	"os/exec"
	"strconv"
	"syscall"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/internal/test/fixture"
)

// spawnAndGreet returns once the server has answered.
func spawnAndGreet(eng *engine.Engine, name string, shape fixture.Shape, opts ...fixture.Option) *engine.Server {
	command, args := fixture.Command(shape, opts...)
	srv := must(eng.Spawn(ctx, engine.Spec{Name: name, Command: command, Args: args}))
	check(fixture.NewClient(srv.Stdin(), srv.Stdout()).Initialize())
	return srv
}

func spawnMany(eng *engine.Engine, n int, shape fixture.Shape) {
	atOnce(n, func(i int) { spawnAndGreet(eng, strconv.Itoa(i), shape) })
}

func shutdown(n int, shape fixture.Shape) trial {
	return func() time.Duration {
		eng := open(engine.Options{})
		defer eng.Close()
		spawnMany(eng, n, shape)
		return timed(func() { check(eng.Shutdown(ctx)) })
	}
}

func connectSDK(command string, args []string) *mcp.ClientSession {
	client := mcp.NewClient(&mcp.Implementation{Name: "bench", Version: "1"}, nil)
	return must(client.Connect(ctx, &mcp.CommandTransport{Command: exec.Command(command, args...)}, nil))
}

func shutdownPolite() {
	const n = 100
	compare("`Shutdown` of 100 polite servers; the go-sdk closing 100 at once", 11, target{atMost: 3}, shutdown(n, fixture.Polite), func() time.Duration {
		sessions := make([]*mcp.ClientSession, n)
		atOnce(n, func(i int) { sessions[i] = connectSDK(fixture.Command(fixture.Polite)) })
		return timed(func() { atOnce(n, func(i int) { check(sessions[i].Close()) }) })
	})
}

func stopStubborn() {
	compare("stopping 100 stubborn servers; two graces", 3, target{atMost: 1.1},
		shutdown(100, fixture.Stubborn), func() time.Duration { return 2 * 2 * time.Second })
}

func spawnAndStop(opts engine.Options) trial {
	return func() time.Duration {
		eng := open(opts)
		defer eng.Close()
		return typical(41, func() { check(spawnAndGreet(eng, "one", fixture.Polite).Stop(ctx)) })
	}
}

func crowdedMachine() {
	inEngine, dir := spawnAndStop(engine.Options{}), newDir()
	compare("a spawn, handshake and stop among 2,000 other processes; with none", 5, target{atMost: 1.2}, amongOthers(inEngine), inEngine)
	// A new process has no earlier scan to lean on.
	cold := func() time.Duration {
		return typical(21, func() { start(wrapped(dir, polite()...)).ask(initialize).close() })
	}
	compare("the same through a new `mcplc run` each time", 5, target{atMost: 1.2}, amongOthers(cold), cold)
}

func amongOthers(work trial) trial {
	return func() time.Duration {
		for range 2000 {
			other := exec.Command("sleep", "600")
			check(other.Start())
			// Its pidfd would make every fork of this process dearer. The pid stays ours
			// until it is waited for.
			pid := other.Process.Pid
			check(other.Process.Release())
			defer func() {
				check(syscall.Kill(pid, syscall.SIGKILL))
				must(syscall.Wait4(pid, nil, 0, nil))
			}()
		}
		return work()
	}
}

// keeperCost uses this program as the heavy host: it links two MCP SDKs, and with them
// net/http, TLS and two JSON Schema validators.
func keeperCost() {
	bare := spawnAndStop(engine.Options{NoKeeper: true})
	for _, keeper := range []struct{ name, path string }{{"this heavy host", ""}, {"`KeeperPath`", mcplc()}} {
		opts := engine.Options{KeeperPath: keeper.path}
		compare("a spawn, handshake and stop with "+keeper.name+" as keeper; with no keeper", 7, target{}, spawnAndStop(opts), bare)
		eng := open(opts)
		spawnMany(eng, 30, fixture.Polite)
		var keepers []int
		for _, in := range must(eng.Ledgers(ctx)).Active {
			keepers = append(keepers, in.Cleanup.Keeper.PID)
		}
		row("the same: PSS a keeper, 30 copies", fmt.Sprintf("%.2f MiB", mebibytes(sum(keepers, pss))/30))
		check(eng.Close())
	}
}

func thousandServers() {
	const window = 10 * time.Second
	eng := open(engine.Options{})
	defer eng.Close()
	up := timed(func() { spawnMany(eng, 1000, fixture.Polite) })
	time.Sleep(window / 2)
	self := must(eng.Ledgers(ctx)).Runs[0].PID
	before := cpuTime(self)
	time.Sleep(window)
	share, held := 100*float64(cpuTime(self)-before)/float64(window), ownFootprint()
	down := timed(func() { check(eng.Shutdown(ctx)) })
	row("1,000 live servers in one engine", fmt.Sprintf("up in %s, down in %s; idle: %.1f%% of a core, %s", short(up), short(down), share, held))
}

func cycles() {
	const workers = 4
	eng := open(engine.Options{})
	defer eng.Close()
	after := func(n int) footprint {
		atOnce(workers, func(int) {
			for range n / workers {
				check(must(eng.Spawn(ctx, engine.Spec{Name: "cat", Command: "cat"})).Stop(ctx))
			}
		})
		time.Sleep(time.Second) // for the last goroutines to return
		return ownFootprint()
	}
	early, late := after(1000), after(19_000)
	flat := late.descriptors <= early.descriptors && late.goroutines <= early.goroutines && late.memory < early.memory+1<<20
	row("after 20,000 spawn-and-stop cycles; after 1,000", late.String(), early.String(), "", "flat", met(flat))
}

func scaling() {
	aboutTenfold := target{atMost: 12}
	lifecycle := func(n int) trial {
		return func() time.Duration {
			eng := open(engine.Options{})
			defer eng.Close()
			return timed(func() {
				spawnMany(eng, n, fixture.Polite)
				check(eng.Shutdown(ctx))
			})
		}
	}
	compare("starting and shutting down 1,000 servers; 100", 3, aboutTenfold, lifecycle(1000), lifecycle(100))
	bare := func(n int) trial {
		return func() time.Duration {
			peers := make([]*peer, n)
			return timed(func() {
				atOnce(n, func(i int) { peers[i] = start(polite()).ask(initialize) })
				atOnce(n, func(i int) { peers[i].close() })
			})
		}
	}
	compare("the same with plain `os/exec`, without mcplc", 3, target{}, bare(1000), bare(100))
	compare("folding a million events; 100,000", 5, aboutTenfold, folding(longHistory()), folding(writeHistory(million/10)))
}
