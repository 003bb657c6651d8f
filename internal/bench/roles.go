//go:build linux

package main

import (
	"fmt"
	"io"
	"os"
	"strconv"

	"github.com/mcplc/mcplc/internal/test/fixture"
)

const roleFlag = "-role"

// playRole makes this process a host that can be killed, if its arguments say so. It
// starts its servers, prints a line, and closes them when its stdin ends.
func playRole() {
	if len(os.Args) < 5 || os.Args[1] != roleFlag {
		return
	}
	*noCgroup = must(strconv.ParseBool(os.Args[2]))
	role, dir := os.Args[3], os.Args[4]
	var closeAll func()
	if role == "sleepers" {
		closeAll = holdSleepers(dir)
	} else {
		closeAll = connectWith(library(role), dir, fixture.Shape(os.Args[5]))
	}
	fmt.Println("up")
	must(io.Copy(io.Discard, os.Stdin))
	closeAll()
	os.Exit(0)
}

func startRole(args ...string) *peer {
	return start(append([]string{fixture.Executable(), roleFlag, strconv.FormatBool(*noCgroup)}, args...)).ask("")
}

func (p *peer) kill() {
	check(p.cmd.Process.Kill())
	_ = p.cmd.Wait() // killed
}
