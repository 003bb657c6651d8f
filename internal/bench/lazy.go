//go:build linux

package main

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/mcplc/mcplc/engine"
)

const (
	initialized = `{"jsonrpc":"2.0","method":"notifications/initialized"}` + "\n"
	listTools   = `{"jsonrpc":"2.0","id":1,"method":"tools/list"}` + "\n"
)

// npmServer is a server of internal/test/realworld, and whether its client has a root.
type npmServer struct {
	command []string
	roots   bool
}

func npm(name string, args ...string) npmServer {
	script := must(filepath.Abs("../test/realworld/node_modules/@modelcontextprotocol/server-" + name + "/dist/index.js"))
	return npmServer{command: words("node", append([]string{script}, args...))}
}

// request waits for the reply, and gives the roots meanwhile.
func (p *peer) request(line string) {
	must(io.WriteString(p.in, line))
	for {
		got := must(p.out.ReadString('\n'))
		if strings.Contains(got, `"method":"roots/list"`) { // its first request has the id 0
			must(fmt.Fprintf(p.in, `{"jsonrpc":"2.0","id":0,"result":{"roots":[{"uri":%q}]}}`+"\n", "file://"+scratch))
		} else if strings.Contains(got, `"result":`) || strings.Contains(got, `"error":`) {
			return
		}
	}
}

// list returns a client that has the tools.
func (s npmServer) list() *peer {
	p, greeting := start(s.command), initialize
	if s.roots {
		greeting = strings.Replace(greeting, `"capabilities":{}`, `"capabilities":{"roots":{}}`, 1)
	}
	p.request(greeting)
	p.request(initialized + listTools)
	return p
}

// lazily returns the server behind a wrapper whose catalogue knows it.
func (s npmServer) lazily(dir string, flags ...string) npmServer {
	s.command = slices.Insert(wrapped(dir, s.command...), 2, append(flags, "--lazy")...)
	s.list().close()
	return s
}

func callOf(tool string) string {
	return `{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"` + tool + `","arguments":{"message":"hello"}}}` + "\n"
}

func withNPM(run func()) func() {
	return func() {
		if _, err := os.Stat(npm("memory").command[1]); err != nil {
			row("`--lazy`", "not run: `npm ci` in internal/test/realworld first")
			return
		}
		run()
	}
}

func lazyList() {
	bare := npm("everything")
	lazy := bare.lazily(newDir())
	wall := func(s npmServer) trial {
		return func() time.Duration {
			var p *peer
			defer func() { p.close() }()
			return timed(func() { p = s.list() })
		}
	}
	compare("`--lazy` to the everything server's tool list; the bare server", 21, target{atMost: 0.03}, wall(lazy), wall(bare))
	cpu := func(s npmServer) trial {
		return func() time.Duration {
			p := s.list()
			defer p.close()
			time.Sleep(100 * time.Millisecond) // what the wrapper records meanwhile counts too
			return time.Duration(cpuTime(p.cmd.Process.Pid))
		}
	}
	compare("the same in CPU time", 21, target{atMost: 0.03}, cpu(lazy), cpu(bare))
	project := inProject(bare, 1000)
	compare("the tool list of that server in a project of 1,000 source files; bare", 21, target{atMost: 0.06}, wall(project.lazily(newDir())), wall(project))
}

// inProject returns a server whose script only imports that of s, and lies among so many source files.
func inProject(s npmServer, sources int) npmServer {
	dir := newDir()
	for i := range sources - 2 {
		folder := filepath.Join(dir, "src", fmt.Sprint(i/20))
		check(os.MkdirAll(folder, 0o700))
		check(os.WriteFile(filepath.Join(folder, fmt.Sprint(i, ".js")), nil, 0o600))
	}
	script := filepath.Join(dir, "main.mjs")
	check(os.WriteFile(filepath.Join(dir, "package.json"), []byte("{}"), 0o600))
	check(os.WriteFile(script, fmt.Appendf(nil, "import %q;\n", s.command[1]), 0o600))
	return npmServer{command: words("node", []string{script})}
}

func lazyCall() {
	files := npm("filesystem", scratch)
	files.roots = true
	for _, c := range []struct {
		work, tool string
		bare       npmServer
		allowed    time.Duration
	}{
		{"the first call of the dormant everything server; a bare start and that call", "echo", npm("everything"), 0},
		{"the same for the filesystem server, which asks for roots, less 100 ms", "list_allowed_directories", files, 100 * time.Millisecond},
	} {
		lazy := c.bare.lazily(newDir())
		compare(c.work, 21, target{atMost: 1.1}, func() time.Duration {
			p := lazy.list()
			defer p.close()
			return timed(func() { p.request(callOf(c.tool)) }) - c.allowed
		}, func() time.Duration {
			var p *peer
			defer func() { p.close() }()
			return timed(func() { p = c.bare.list(); p.request(callOf(c.tool)) })
		})
	}
}

// switches counts how often a process's threads were run.
func switches(pid int) (total int64) {
	for _, path := range must(filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))) {
		var ran, waited, slices int64
		must(fmt.Sscan(string(must(os.ReadFile(path))), &ran, &waited, &slices))
		total += slices
	}
	return total
}

func lazyMemory() {
	const sessions, settling, window = 4, 3 * time.Second, 10 * time.Second
	bare := []npmServer{npm("everything"), npm("filesystem", scratch), npm("filesystem", newDir()), npm("memory"), npm("sequential-thinking")}
	open := func(servers []npmServer, then func(pids []int), use func(*peer)) {
		var pids []int
		for _, s := range slices.Repeat(servers, sessions) {
			p := s.list()
			defer p.close()
			use(p)
			pids = append(pids, p.cmd.Process.Pid)
		}
		time.Sleep(settling)
		then(pids)
	}
	lazily := func(dir string, flags ...string) (servers []npmServer) {
		for _, s := range bare {
			servers = append(servers, s.lazily(dir, flags...))
		}
		return servers
	}
	mib := func(size float64) string { return fmt.Sprintf("%.2f MiB", size) }

	var baseline float64
	open(bare, func(pids []int) { baseline = mebibytes(sum(pids, pss)) }, func(*peer) {})
	open(lazily(newDir()), func(pids []int) {
		all, before := mebibytes(sum(pids, pss)), sum(pids, switches)
		each := all / float64(len(pids))
		row("four sessions of five dormant servers: PSS; bare", mib(all), mib(baseline), fmt.Sprintf("%.3f×", all/baseline), "≤ 50 MiB", met(all <= 50))
		row("the same: PSS a server", mib(each), "", "", "≤ 2.5 MiB", met(each <= 2.5))
		time.Sleep(window)
		row("the same: context switches of all 20 in 10 s", fmt.Sprint(sum(pids, switches)-before))
	}, func(*peer) {})
	dir := newDir()
	open(lazily(dir, "--idle=500ms"), func(pids []int) {
		for len(must(engine.Inspect(ctx, dir)).Dormant) < len(pids) {
			time.Sleep(time.Second)
		}
		each := mebibytes(sum(pids, pss)) / float64(len(pids))
		row("the same after 500 requests and an idle stop: PSS a server", mib(each), "", "", "≤ 2.5 MiB", met(each <= 2.5))
	}, func(p *peer) {
		for range 500 {
			p.request(callOf("echo"))
		}
	})
}
