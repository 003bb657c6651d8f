//go:build linux

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
)

// pss is a process's proportional set size in bytes.
func pss(pid int) int64 { return rollup(pid, "Pss") }

// anonymous is the memory that no file backs, and so is a process's own however many copies run.
func anonymous(pid int) int64 { return rollup(pid, "Anonymous") }

func rollup(pid int, field string) (bytes int64) {
	_, rest, _ := strings.Cut(string(must(os.ReadFile(fmt.Sprintf("/proc/%d/smaps_rollup", pid)))), "\n"+field+":")
	must(fmt.Sscan(rest, &bytes))
	return bytes << 10
}

// cpuTime is the nanoseconds that a process's threads have run.
func cpuTime(pid int) (total int64) {
	for _, path := range must(filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))) {
		var ran int64
		must(fmt.Sscan(string(must(os.ReadFile(path))), &ran))
		total += ran
	}
	return total
}

func sum(pids []int, of func(pid int) int64) (total int64) {
	for _, pid := range pids {
		total += of(pid)
	}
	return total
}

func mebibytes(bytes int64) float64 { return float64(bytes) / (1 << 20) }

// footprint is what this process holds.
type footprint struct {
	memory                  int64 // live heap and stacks
	descriptors, goroutines int
}

func ownFootprint() footprint {
	runtime.GC()
	runtime.GC() // empties the pools
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return footprint{int64(m.HeapAlloc + m.StackInuse), len(must(os.ReadDir("/proc/self/fd"))), runtime.NumGoroutine()}
}

func (f footprint) String() string {
	return fmt.Sprintf("%.1f MiB, %d descriptors, %d goroutines", mebibytes(f.memory), f.descriptors, f.goroutines)
}
