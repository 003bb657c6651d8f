package engine

import (
	"flag"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/engine/internal/sim"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/platform"
)

var (
	simSeed      = flag.Uint64("sim.seed", 0, "play only the schedule of this `seed`, up to a thousand times, until it fails")
	simFirst     = flag.Uint64("sim.first", 1, "the `seed` of the first schedule")
	simSchedules = flag.Uint64("sim.schedules", defaultSchedules, "how many schedules to play")
)

type verdict struct {
	*sim.Machine
	breaches []sim.Breach
	tally    sim.Tally
}

func untampered(table platform.Table) platform.Table { return table }

// simulate plays one schedule. The seed fixes the machine, the users' calls and every
// delay, but not Go's choice among ready channels, its order of maps or its preemption,
// so a failure may take several tries to repeat.
func simulate(t *testing.T, seed uint64, tamper func(platform.Table) platform.Table) (v verdict) {
	defer func() {
		if cause := recover(); cause != nil { // goroutines that hang, or outlive the machine
			t.Fatalf("seed %d: %v\n%s", seed, cause, v.Diary())
		}
	}()
	synctest.Test(t, func(*testing.T) {
		v.Machine = sim.New(seed)
		schedule{v.Machine, tamper}.play(seed)
		v.breaches, v.tally = v.Halt()
	})
	return v
}

// oneProcessor leaves the order of goroutines to the simulated delays. It also spares
// each of many thousand engines the search for secrets in the test's own surroundings.
func oneProcessor(t *testing.T) {
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); name != "" {
			t.Setenv(name, "")
			require.NoError(t, os.Unsetenv(name))
		}
	}
	processors, gc, args := runtime.GOMAXPROCS(1), debug.SetGCPercent(800), os.Args
	os.Args = []string{"host"}
	t.Cleanup(func() {
		runtime.GOMAXPROCS(processors)
		debug.SetGCPercent(gc)
		os.Args = args
	})
}

func TestSimulationKeepsThePromises(t *testing.T) {
	oneProcessor(t)
	check := func(seed uint64) sim.Tally {
		v := simulate(t, seed, untampered)
		if len(v.breaches) > 0 {
			t.Fatalf("%s\nseed %d breaks %q: %s\nagain: go test ./engine -run %s -sim.seed=%d",
				v.Diary(), seed, v.breaches[0].Promise, v.breaches[0].What, t.Name(), seed)
		}
		return v.tally
	}
	if *simSeed != 0 {
		for range 1000 {
			check(*simSeed)
		}
		return
	}
	total := sim.Tally{}
	for n := range *simSchedules {
		for what, count := range check(*simFirst + n) {
			total[what] += count
		}
	}
	t.Logf("%d schedules: %v", *simSchedules, total)
	for _, what := range []string{
		"pid reused within a tick", "marker copied", "hidden process signalled", "group killed", "host killed", "keeper killed", "keeper stopped", "bell rung",
		"commit refused", "commit failed but written", "spawn_failed", "reap_failed", "keeper_lost",
		"closed by owner", "closed by keeper", "closed by recovery", "evidence: keeper", "evidence: cgroup", "evidence: scan",
		"proof: recorded", "proof: cgroup", "proof: parent", "proof: marker", "proof: session",
		"refused: pid_reused", "refused: unproven", "refused: denied", "refused: spared",
	} {
		assert.NotZero(t, total[what], "no schedule had: %s", what)
	}
}

// faceless takes the identity check out of the product: whoever has a pid now passes for
// the first process that the product saw with it.
type faceless struct {
	platform.Table
	first *sync.Map
}

type facelessHandle struct {
	platform.Handle
	id events.Identity
}

func (f faceless) Pin(pid int) (platform.Handle, error) {
	h, err := f.Table.Pin(pid)
	if err != nil {
		return nil, err
	}
	id, _ := f.first.LoadOrStore(pid, h.Info().Identity)
	return facelessHandle{h, id.(events.Identity)}, nil
}

func (h facelessHandle) Info() platform.Info {
	info := h.Handle.Info()
	info.Identity = h.id
	return info
}

func TestSimulationTripsWithoutTheIdentityCheck(t *testing.T) {
	oneProcessor(t)
	for seed := range uint64(1000) {
		v := simulate(t, seed, func(table platform.Table) platform.Table { return faceless{table, new(sync.Map)} })
		if slices.ContainsFunc(v.breaches, func(b sim.Breach) bool {
			return b.Promise == sim.NoBystander && strings.Contains(b.What, "of no tree")
		}) {
			t.Logf("seed %d: %v", seed, v.breaches)
			return
		}
	}
	require.Fail(t, "no bystander was hit")
}
