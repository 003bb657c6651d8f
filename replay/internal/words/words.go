// Package words puts the values of events into English. It escapes nothing: that is
// for whoever writes the words to a terminal or a page.
package words

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/text"
	"github.com/mcplc/mcplc/internal/usage"
)

// Time writes a moment to the second, and names its zone.
func Time(t time.Time, zone *time.Location) string {
	return t.In(zone).Format("2006-01-02 15:04:05 MST")
}

// Stamp writes a moment to the millisecond, and names its zone.
func Stamp(t time.Time, zone *time.Location) string {
	return t.In(zone).Format("2006-01-02 15:04:05.000 MST")
}

// Server names a server with its scope, if it has one.
func Server(scope, server string) string {
	server = cmp.Or(server, "(unnamed)")
	if scope == "" {
		return server
	}
	return scope + "/" + server
}

// List joins the first few items as "a, b and 3 more".
func List[T any](items []T, name func(T) string) string {
	const few = 4
	names := make([]string, 0, few+1)
	for i, item := range items {
		if i == few && len(items) > few+1 {
			names = append(names, fmt.Sprintf("%d more", len(items)-few))
			break
		}
		names = append(names, name(item))
	}
	if last := len(names) - 1; last > 0 {
		return strings.Join(names[:last], ", ") + " and " + names[last]
	}
	return strings.Join(names, "")
}

// Process writes "node[412]".
func Process(p events.Process) string {
	if p.Name == "" {
		return "pid " + strconv.Itoa(p.PID)
	}
	return p.Name + "[" + strconv.Itoa(p.PID) + "]"
}

// Processes lists the first few processes.
func Processes(all []events.Process) string { return List(all, Process) }

// Request writes a request's method, and its tool if it calls one.
func Request(r events.Request) string {
	if r.Tool == "" {
		return r.Method
	}
	return r.Method + " (" + r.Tool + ")"
}

// Call writes a call with its duration, and how it failed if it did.
func Call(c usage.Call) string {
	how := text.Latency(c.Duration)
	if c.Outcome.Failed() {
		how += ", " + c.Outcome.Words() + labelled(": ", text.Clip(strings.Join(strings.Fields(c.Message), " "), 80))
	}
	return c.Name() + " (" + how + ")"
}

// LastLines returns up to n lines from the end of stderr, without colour codes and blank lines.
func LastLines(stderr string, n int) []string {
	var lines []string
	for line := range strings.Lines(text.Unstyled(stderr)) {
		line = strings.TrimRight(line, " \t\r\n")
		if line != "" {
			lines = append(lines, line)
		}
	}
	return lines[max(0, len(lines)-n):]
}
