//go:build linux

package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"
)

// trial does the work once, and returns how long the part that counts took.
type trial func() time.Duration

// target is a bound on mcplc's time over the baseline's. Zero means that there is none.
type target struct {
	atMost float64
	// faster, if set, bounds the inverse from below instead.
	faster float64
	// guard marks a bound that only holds today's figure, as more work on it would not pay.
	guard bool
}

// compare alternates the two trials, and which of them goes first, and prints the
// median of each and the median of the rounds' ratios.
func compare(work string, rounds int, goal target, ours, baseline trial) {
	var a, b []time.Duration
	var ratios []float64
	for round := range min(rounds, max(1, *maxRounds)) {
		if round%2 == 0 {
			a, b = append(a, ours()), append(b, baseline())
		} else {
			b, a = append(b, baseline()), append(a, ours())
		}
		ratios = append(ratios, float64(a[round])/float64(b[round]))
	}
	ratio := median(ratios)
	cells := []string{fmt.Sprintf("%.2f×", ratio), "", ""}
	switch {
	case goal.faster > 0:
		cells = []string{fmt.Sprintf("%.1f× faster", 1/ratio), fmt.Sprintf("≥ %g×", goal.faster), met(1/ratio >= goal.faster)}
	case goal.atMost > 0:
		cells[1], cells[2] = fmt.Sprintf("≤ %g×", goal.atMost), met(ratio <= goal.atMost)
	}
	if goal.guard {
		cells[1] += ", a guard"
	}
	row(append([]string{work, short(median(a)), short(median(b))}, cells...)...)
}

func row(cells ...string) {
	fmt.Println("| " + strings.Join(append(cells, make([]string, max(0, 6-len(cells)))...), " | ") + " |")
}

func met(ok bool) string {
	if ok {
		return "yes"
	}
	return "**no**"
}

func median[T cmp.Ordered](values []T) T { return slices.Sorted(slices.Values(values))[len(values)/2] }

// short rounds to three digits.
func short(d time.Duration) string {
	unit := time.Duration(1)
	for d/unit >= 1000 {
		unit *= 10
	}
	return d.Round(unit).String()
}

func timed(work func()) time.Duration {
	began := time.Now()
	work()
	return time.Since(began)
}

// typical is the median time of n repetitions.
func typical(n int, work func()) time.Duration {
	times := make([]time.Duration, n)
	for i := range times {
		times[i] = timed(work)
	}
	return median(times)
}

// atOnce runs work(0) to work(n-1) in parallel.
func atOnce(n int, work func(i int)) {
	var all sync.WaitGroup
	for i := range n {
		all.Go(func() { work(i) })
	}
	all.Wait()
}
