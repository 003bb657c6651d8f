//go:build linux

package main

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"time"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/internal/test/fixture"
)

const (
	initialize = `{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"bench","version":"1"}}}` + "\n"
	echoCall   = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"echo","arguments":{"text":"hello"}}}` + "\n"
)

// peer is a command as its client sees it.
type peer struct {
	cmd *exec.Cmd
	in  io.WriteCloser
	out *bufio.Reader
}

func start(words []string) *peer {
	cmd := exec.Command(words[0], words[1:]...)
	p := &peer{cmd, must(cmd.StdinPipe()), bufio.NewReaderSize(must(cmd.StdoutPipe()), 64<<10)}
	check(cmd.Start())
	return p
}

func (p *peer) ask(request string) *peer {
	must(io.WriteString(p.in, request))
	must(p.out.ReadSlice('\n'))
	return p
}

func (p *peer) close() {
	check(p.in.Close())
	check(p.cmd.Wait())
}

func wrapped(dir string, server ...string) []string {
	return append([]string{mcplc(), "run", "--dir", dir, "--no-cgroup=" + strconv.FormatBool(*noCgroup), "--"}, server...)
}

func betweenCats(server ...string) []string {
	return append([]string{"sh", "-c", `cat | "$@" | cat`, "sh"}, server...)
}

func words(command string, args []string) []string { return append([]string{command}, args...) }

func polite() []string { return words(fixture.Command(fixture.Polite)) }

func firstReply() {
	const work = "`mcplc run` to the everything server's first reply; the bare server"
	script := must(filepath.Abs("../test/realworld/node_modules/@modelcontextprotocol/server-everything/dist/index.js"))
	if _, err := os.Stat(script); err != nil {
		row(work, "not run: `npm ci` in internal/test/realworld first")
		return
	}
	reply := func(command []string) trial {
		return func() time.Duration {
			var p *peer
			defer func() { p.close() }()
			return timed(func() { p = start(command).ask(initialize) })
		}
	}
	compare(work, 101, target{atMost: 1.05}, reply(wrapped(newDir(), "node", script)), reply([]string{"node", script}))
}

func roundTrip() {
	calls := func(command []string) trial {
		return func() time.Duration {
			p := start(command).ask(initialize)
			defer p.close()
			return typical(2000, func() { p.ask(echoCall) })
		}
	}
	compare("a request's round trip; through two `cat`s", 21, target{atMost: 1.4, guard: true},
		calls(wrapped(newDir(), polite()...)), calls(betweenCats(polite()...)))
}

// stream sends text with the escapes that text has, and reads it back.
func stream() {
	line := []byte(`a line of some file, with \"quotes\" in it and about as long as lines are\n`)
	messageOf := func(size int) []byte {
		return fmt.Appendf(nil, `{"jsonrpc":"2.0","method":"notifications/message","params":{"data":"%s"}}`+"\n", bytes.Repeat(line, size/len(line)))
	}
	streamOf("a 100 MiB message there and back; through two `cat`s", messageOf(100<<20))
	small := messageOf(4 << 10)
	streamOf("the same in messages of 4 KiB", bytes.Repeat(small, 100<<20/len(small)))
}

func streamOf(work string, message []byte) {
	echo := func(command []string) trial {
		return func() time.Duration {
			p := start(command).ask("\n")
			defer p.close()
			return timed(func() {
				go func() { must(p.in.Write(message)) }()
				must(p.out.Discard(len(message)))
			})
		}
	}
	compare(work, 21, target{atMost: 1.5}, echo(wrapped(newDir(), "cat")), echo(betweenCats("cat")))
}

func idle() {
	const copies, settling, window = 30, 6 * time.Second, 20 * time.Second
	dir := newDir()
	var pids []int
	for range copies {
		p := start(wrapped(dir, polite()...)).ask(initialize)
		defer p.close()
		pids = append(pids, p.cmd.Process.Pid)
	}
	for _, in := range must(engine.Inspect(ctx, dir)).Active {
		pids = append(pids, in.Cleanup.Keeper.PID)
	}
	time.Sleep(settling)
	before := sum(pids, cpuTime)
	time.Sleep(window)
	share := 100 * float64(sum(pids, cpuTime)-before) / float64(window)
	memory := mebibytes(sum(pids, pss)) / copies
	row("idle wrapper plus keeper, 30 copies: PSS a server", fmt.Sprintf("%.2f MiB", memory), "", "", "≤ 4 MiB", met(memory <= 4))
	row("the same: share of a core a server", fmt.Sprintf("%.3f%% (all 30: %.2f%%)", share/copies, share), "", "", "≤ 0.1%", met(share/copies <= 0.1))
}

// wrappersAtOnce gives both sides logs that exist already, so that neither pays for creating one.
func wrappersAtOnce() {
	const n = 64
	burst := func(dirs []string) trial {
		for _, dir := range dirs {
			start(wrapped(dir, polite()...)).ask(initialize).close()
		}
		return func() time.Duration {
			peers := make([]*peer, n)
			defer atOnce(n, func(i int) { peers[i].close() })
			return timed(func() {
				atOnce(n, func(i int) { peers[i] = start(wrapped(dirs[i%len(dirs)], polite()...)).ask(initialize) })
			})
		}
	}
	var own []string
	for range n {
		own = append(own, newDir())
	}
	compare("64 wrappers started at once on one log; with a log each", 11, target{atMost: 1.5}, burst([]string{newDir()}), burst(own))
}
