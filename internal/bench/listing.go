//go:build linux

package main

import (
	"time"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/internal/test/fixture"
)

// listServers compares the two ways for a host to see its servers' memory and CPU.
func listServers() {
	dir := newDir()
	eng := open(engine.Options{Dir: dir})
	defer eng.Close()
	spawnMany(eng, 200, fixture.Polite)
	compare("listing 200 servers with `Servers` and `Usage`; with `Inspect`", 11, target{faster: 5}, func() time.Duration {
		return timed(func() {
			for _, server := range eng.Servers() {
				server.Usage()
			}
		})
	}, func() time.Duration {
		return timed(func() { must(engine.Inspect(ctx, dir)) })
	})
}
