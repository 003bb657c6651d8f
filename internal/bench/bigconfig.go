//go:build linux

package main

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"strings"
	"syscall"
)

// bigConfig measures the peak memory of wrap, with its diff, on a .claude.json that
// is mostly history.
func bigConfig() {
	home := newDir()
	size := writeClaudeConfig(filepath.Join(home, ".claude.json"), 42<<20)
	wrap := exec.Command(mcplc(), "wrap")
	wrap.Dir, wrap.Env, wrap.Stdin = home, []string{"HOME=" + home}, strings.NewReader("y\n")
	// A child's peak begins at its parent's, so shrink this process and reset its peak.
	debug.FreeOSMemory()
	check(os.WriteFile("/proc/self/clear_refs", []byte("5"), 0))
	check(wrap.Run())
	peak := wrap.ProcessState.SysUsage().(*syscall.Rusage).Maxrss << 10
	ratio := float64(peak) / float64(size)
	row("peak memory of `wrap` on a large `.claude.json`", fmt.Sprintf("%.0f MiB", mebibytes(peak)),
		fmt.Sprintf("%.0f MiB, the file", mebibytes(size)), fmt.Sprintf("%.1f×", ratio), "≤ 8×", met(ratio <= 8))
}

// writeClaudeConfig writes projects of 40 short prompts each, every tenth with a server.
func writeClaudeConfig(path string, atLeast int) (size int64) {
	file := must(os.Create(path))
	out := bufio.NewWriter(file)
	history := strings.Repeat(",\n        {\n          \"display\": \"fix the test\",\n          \"pastedContents\": {}\n        }", 40)[1:]
	written, comma := must(out.WriteString("{\n  \"projects\": {")), ""
	for i := 0; written < atLeast; i++ {
		servers := ""
		if i%10 == 0 {
			servers = `"notes": {"command": "npx", "args": ["-y", "notes"]}`
		}
		written += must(fmt.Fprintf(out, "%s\n    \"/work/%d\": {\n      \"history\": [%s\n      ],\n      \"mcpServers\": {%s}\n    }", comma, i, history, servers))
		comma = ","
	}
	written += must(out.WriteString("\n  }\n}\n"))
	check(out.Flush())
	check(file.Close())
	return int64(written)
}
