//go:build linux

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/mcplc/mcplc/internal/test/registry"
)

// npxWorld is a home folder whose npm has a registry on loopback, and a state directory.
type npxWorld struct {
	registry    *registry.Registry
	home, state string
}

var sharedNpxWorld = sync.OnceValue(func() npxWorld {
	w := npxWorld{must(registry.New()), newDir(), newDir()}
	check(w.registry.PublishInstalled("../test/realworld"))
	check(os.WriteFile(filepath.Join(w.home, ".npmrc"), []byte("registry="+w.registry.URL+"\naudit=false\nupdate-notifier=false\n"), 0o600))
	return w
})

// npxServer is one server through bare npx and under --auto, and a call that it answers.
type npxServer struct {
	bare, auto npmServer
	call       string
}

// server installs a package, and has the catalogue learn it. Trials follow each other at once, and
// all make a call, so the rules about reconnects and favourites are off.
func (w npxWorld) server(tool, pkg string, args ...string) npxServer {
	inHome := []string{"env", "-i", "-C", w.home, "HOME=" + w.home, "PATH=" + os.Getenv("PATH")}
	npx := words("npx", append([]string{"-y", pkg}, args...))
	auto := slices.Insert(wrapped(w.state, npx...), 2, "--auto", "--without=reconnect,favourite")
	s := npxServer{npmServer{command: slices.Concat(inHome, npx)}, npmServer{command: slices.Concat(inHome, auto)}, callOf(tool)}
	s.auto.list().close()
	return s
}

func (s npmServer) used(call string) *peer {
	p := s.list()
	p.request(call)
	return p
}

// family returns a process and its descendants.
func family(pid int) []int {
	pids := []int{pid}
	for _, path := range must(filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))) {
		children, _ := os.ReadFile(path) // the thread may have ended
		for _, child := range strings.Fields(string(children)) {
			pids = append(pids, family(must(strconv.Atoi(child)))...)
		}
	}
	return pids
}

const npmScope = "@modelcontextprotocol/server-"

// npxCall measures each trial twice: its CPU time at the reply, and then its memory.
func npxCall() {
	const rounds = 7
	w := sharedNpxWorld()
	for _, c := range []struct {
		name   string
		server npxServer
		cpu    float64
	}{
		{"everything", w.server("echo", npmScope+"everything"), 0.4},
		{"memory", w.server("read_graph", npmScope+"memory"), 0.4},
		{"filesystem", w.server("list_allowed_directories", npmScope+"filesystem", "."), 0.4},
		{"Playwright", w.server("browser_close", "@playwright/mcp@latest", "--headless"), 0.55},
	} {
		var ours, bare []int64
		trial := func(s npmServer, memory *[]int64) trial {
			return func() time.Duration {
				p := s.used(c.server.call)
				defer p.close()
				pids := family(p.cmd.Process.Pid)
				defer func() { *memory = append(*memory, sum(pids, anonymous)) }()
				return time.Duration(sum(pids, cpuTime))
			}
		}
		compare("`--auto`, "+c.name+": CPU to the first call's reply; `npx -y`", rounds, target{atMost: c.cpu}, trial(c.server.auto, &ours), trial(c.server.bare, &bare))
		memoryRow("the same: private memory", median(ours), median(bare), 0.55)
	}
}

func memoryRow(work string, ours, baseline int64, atMost float64) {
	ratio := float64(ours) / float64(baseline)
	row(work, fmt.Sprintf("%.1f MiB", mebibytes(ours)), fmt.Sprintf("%.1f MiB", mebibytes(baseline)),
		fmt.Sprintf("%.2f×", ratio), fmt.Sprintf("≤ %g×", atMost), met(ratio <= atMost))
}

func npxDay() {
	const sessions, settling = 4, 3 * time.Second
	w := sharedNpxWorld()
	servers := []npxServer{
		w.server("echo", npmScope+"everything"),
		w.server("read_graph", npmScope+"memory"),
		w.server("list_allowed_directories", npmScope+"filesystem", "."),
		w.server("browser_close", "@playwright/mcp@latest", "--headless"),
		w.server("sequentialthinking", npmScope+"sequential-thinking"),
	}
	day := func(form func(npxServer) npmServer) (total int64) {
		var peers []*peer
		for session := range sessions {
			for i, s := range servers {
				p := form(s).list()
				defer p.close()
				if i == session {
					p.request(s.call)
				}
				peers = append(peers, p)
			}
		}
		time.Sleep(settling)
		for _, p := range peers {
			total += sum(family(p.cmd.Process.Pid), pss)
		}
		return total
	}
	memoryRow("four sessions of five servers, one used in each: PSS; `npx -y`",
		day(func(s npxServer) npmServer { return s.auto }), day(func(s npxServer) npmServer { return s.bare }), 0.17)
}

// npxOffline makes the hourly look due each time, since otherwise the registry is not asked at all.
func npxOffline() {
	w := sharedNpxWorld()
	s := w.server("echo", npmScope+"everything")
	marks := func(pattern string) []string { return must(filepath.Glob(filepath.Join(w.state, "npx", pattern))) }
	up := func() time.Duration {
		for _, path := range marks("*.checked") {
			check(os.Chtimes(path, time.Time{}, time.Now().Add(-2*time.Hour)))
		}
		var p *peer
		took := timed(func() { p = s.auto.used(s.call) })
		p.close()
		for len(marks("work-*")) > 0 {
			time.Sleep(20 * time.Millisecond)
		}
		return took
	}
	compare("`--auto` to the first call's reply, with a look at the registry due: it refuses; it is up", 11, target{atMost: 1.1}, func() time.Duration {
		w.registry.Stop()
		defer func() { check(w.registry.Start()) }()
		return up()
	}, up)
}
