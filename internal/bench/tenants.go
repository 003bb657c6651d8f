//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/engine/gosdk"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/fixture"
	"github.com/mcplc/mcplc/store"
)

const (
	tenants, places = 200, 50
	// askersAtOnce is how many callers ask side by side.
	askersAtOnce = 10
	// noisyCall is how long each call of the noisy tenant lasts, and so how long a drain takes.
	noisyCall = time.Second
)

func openPool(dir string) (*engine.Engine, *gosdk.Pool) {
	eng := open(engine.Options{Dir: dir, MaxServers: places})
	return eng, gosdk.NewPool(eng, mcp.NewClient(&mcp.Implementation{Name: "bench", Version: "1"}, nil), nil)
}

func tenantSpec(scope string, server int) engine.Spec {
	command, args := fixture.Command(fixture.Polite)
	return engine.Spec{Name: fmt.Sprint("server", server), Scope: scope, Command: command, Args: args}
}

// inTurns runs work(0) to work(n-1), askersAtOnce at a time.
func inTurns(n int, work func(i int)) {
	atOnce(askersAtOnce, func(first int) {
		for i := first; i < n; i += askersAtOnce {
			work(i)
		}
	})
}

// noisyTenant compares the slowest first call of 199 tenants, beside one that keeps every place
// busy, with a drain plus their slowest first call without it.
func noisyTenant() {
	const rounds = 5
	var alones, besides []time.Duration
	var refused int64
	for range rounds {
		alone, _ := slowestFirstCall(false)
		beside, refusals := slowestFirstCall(true)
		alones, besides, refused = append(alones, alone), append(besides, beside), refused+refusals
	}
	beside, bound := median(besides), noisyCall+median(alones)
	row(fmt.Sprintf("the slowest wait of %d tenants under a cap of %d, one never idle; a drain and a start", tenants, places),
		fmt.Sprintf("%s, %d refused", short(beside), refused), short(bound), fmt.Sprintf("%.2f×", float64(beside)/float64(bound)),
		"≤ 1×, none refused", met(beside <= bound && refused == 0))
}

func slowestFirstCall(noisy bool) (slowest time.Duration, refused int64) {
	eng, pool := openPool(newDir())
	defer eng.Close()
	if noisy {
		defer makeNoise(pool)()
	}
	waits := make([]time.Duration, tenants-1)
	var refusals atomic.Int64
	inTurns(len(waits), func(i int) {
		waits[i] = timed(func() {
			_, err := pool.CallTool(ctx, tenantSpec(fmt.Sprint(i), 0), &mcp.CallToolParams{Name: "echo"})
			if errors.Is(err, engine.ErrFull) {
				refusals.Add(1)
			} else {
				check(err)
			}
		})
	})
	return slices.Max(waits), refusals.Load()
}

// makeNoise returns once one tenant has every place. Each of its servers gets overlapping calls.
func makeNoise(pool *gosdk.Pool) (stop func()) {
	noise, cancel := context.WithCancel(ctx)
	var callers sync.WaitGroup
	atOnce(places, func(server int) {
		spec := tenantSpec("noisy", server)
		must(pool.Session(ctx, spec))
		for _, delay := range []time.Duration{0, noisyCall / 2} {
			callers.Go(func() {
				time.Sleep(delay)
				for noise.Err() == nil {
					if session, err := pool.Session(noise, spec); err == nil { // it may be refused
						call, giveUp := context.WithTimeout(noise, noisyCall)
						_, _ = session.CallTool(call, &mcp.CallToolParams{Name: "hang"})
						giveUp()
					}
				}
			})
		}
	})
	return func() {
		cancel()
		callers.Wait()
	}
}

// secondListing counts the starts for listing the tools of ten servers of each tenant, twice.
func secondListing() {
	const each = 10
	dir := newDir()
	eng, pool := openPool(dir)
	defer eng.Close()
	list := func() (took time.Duration, starts int) {
		took = timed(func() {
			inTurns(tenants*each, func(i int) { must(pool.Tools(ctx, tenantSpec(fmt.Sprint(i/each), i%each))) })
		})
		check(must(store.NewReader(dir)).Scan(ctx, 0, func(e *events.Event) error {
			if e.Kind == events.SpawnRequested {
				starts++
			}
			return nil
		}))
		return took, starts
	}
	first, before := list()
	second, after := list()
	row("a second listing of 2,000 servers' tools; the first", fmt.Sprintf("%d starts, %s", after-before, short(second)),
		fmt.Sprintf("%d starts, %s", before, short(first)), "", "no start", met(after == before))
}
