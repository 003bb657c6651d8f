//go:build linux

// Command bench measures what mcplc costs, each figure beside its baseline in the same
// run, and prints the leak matrix. It is a module of its own so that the peers it
// compares with stay out of users' dependencies. From the root of the checkout:
//
//	go -C internal/bench run .
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/internal/test/fixture"
)

var (
	only      = flag.String("only", "", "run only the benchmarks whose name matches this `regexp`")
	noCgroup  = flag.Bool("no-cgroup", false, "use no cgroups even where they can be made")
	maxRounds = flag.Int("rounds", math.MaxInt, "alternate for at most this `number` of rounds")
	commit    = flag.String("commit", "", "measure the mcplc command of this `revision`; the library is still the checkout's")
)

var ctx = context.Background()

// scratch holds the mcplc binary and every state directory.
var scratch string

var benchmarks = []struct {
	name string
	run  func()
}{
	{"first-reply", firstReply}, {"round-trip", roundTrip}, {"stream", stream}, {"idle", idle},
	{"shutdown", shutdownPolite}, {"stubborn", stopStubborn}, {"crowded", crowdedMachine}, {"recovery", recovery},
	{"open", openLongHistory}, {"append", appends}, {"fold", fold}, {"wrappers", wrappersAtOnce},
	{"keeper", keeperCost}, {"thousand", thousandServers}, {"cycles", cycles}, {"scaling", scaling},
	{"listing", listServers},
	{"noisy-tenant", noisyTenant}, {"second-listing", secondListing},
	{"big-config", bigConfig},
	{"redact", redactArguments}, {"explain", explainRecent},
	{"cooldowns", manyCooldowns},
	{"lazy-list", withNPM(lazyList)}, {"lazy-call", withNPM(lazyCall)}, {"lazy-memory", withNPM(lazyMemory)},
	{"npx-call", withNPM(npxCall)}, {"npx-day", withNPM(npxDay)}, {"npx-offline", withNPM(npxOffline)},
	{"churn", churn},
	{"calls-round-trip", recordedRoundTrip}, {"calls-million", millionCalls}, {"calls-usage", usageOfAMonth},
	{"leaks", leakMatrix},
}

func main() {
	fixture.Main()
	playRole()
	flag.Parse()
	chosen := must(regexp.Compile(*only))
	scratch = must(os.MkdirTemp("", "mcplc-bench-"))
	defer os.RemoveAll(scratch)
	build(*commit, mcplc())

	fmt.Println("| work | mcplc | baseline | ratio | target | met |\n| --- | --- | --- | --- | --- | --- |")
	for _, b := range benchmarks {
		if chosen.MatchString(b.name) {
			b.run()
		}
	}
}

// build makes the command of a revision, or with "" that of the checkout.
func build(revision, program string) {
	source := "../.."
	if revision != "" {
		source = newDir()
		check(exec.Command("sh", "-c", `git -C ../.. archive "$1" | tar -xC "$2"`, "sh", revision, source).Run())
	}
	cmd := exec.Command("go", "build", "-C", source, "-trimpath", "-buildvcs=false", "-o", program, "./cmd/mcplc")
	cmd.Env, cmd.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
	check(cmd.Run())
}

func mcplc() string { return filepath.Join(scratch, "mcplc") }

func newDir() string { return must(os.MkdirTemp(scratch, "")) }

func open(opts engine.Options) *engine.Engine {
	if opts.Dir == "" {
		opts.Dir = newDir()
	}
	opts.NoCgroup = opts.NoCgroup || *noCgroup
	return must(engine.Open(ctx, opts))
}

// check panics, so that deferred clean-ups run.
func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}
