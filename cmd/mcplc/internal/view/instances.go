package view

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/text"
	"github.com/mcplc/mcplc/platform"
	"github.com/mcplc/mcplc/projector"
)

// OwnMemory returns what mcplc itself takes for the instances: their keepers and their wrappers.
func OwnMemory(status engine.Status) uint64 {
	own := map[events.Identity]bool{}
	for _, run := range status.Runs {
		own[run.Owner.Identity] = run.Liveness == engine.Live && run.Client != ""
	}
	for _, in := range status.Active {
		own[in.Cleanup.Keeper] = in.Owner == engine.Live
	}
	for _, in := range status.Active {
		for _, p := range in.Processes { // a guarded host's sum has them already
			delete(own, p.Identity)
		}
	}
	var members platform.Members
	for id, counts := range own {
		if !counts {
			continue
		}
		if info, err := platform.Reread(platform.Local(), id); err == nil {
			members = append(members, platform.Member{Info: info})
		}
	}
	return members.Footprint(platform.Local())
}

// Totals sums up the instances, and mcplc's own memory, in one line.
func Totals(all []engine.InstanceStatus, own uint64) string {
	var dormant, unseen, processes int
	var memory uint64
	for _, in := range all {
		processes, memory = processes+in.Count, memory+in.Footprint
		if in.State == projector.Dormant {
			dormant++
		} else if in.Unverified {
			unseen++
		}
	}
	line := "Total: " + text.Count(len(all), "server")
	if dormant > 0 {
		line += fmt.Sprintf(" (%d dormant)", dormant)
	}
	line += ", " + text.Count(processes, "process") + ", " + humanize.IBytes(memory+own)
	if own > 0 {
		line += " with mcplc's own " + humanize.IBytes(own)
	}
	if unseen > 0 {
		line += fmt.Sprintf(", not counting %d that cannot be seen from here", unseen)
	}
	return line + "."
}

// Ago says how long ago a moment was, or "-" for none.
func Ago(t time.Time) string {
	if t.IsZero() {
		return "-"
	}
	return text.Duration(max(0, time.Since(t)).Truncate(time.Second))
}

var dormantBecause = map[events.Cause]string{
	events.CauseUnused: "not needed yet", events.CauseIdle: "stopped as idle",
	events.CauseCooldown: "failed; to be started again", events.CauseRestart: "to be restarted",
}

// Remark names the call that has waited longest, and says why a server is dormant or was started.
func Remark(in engine.InstanceStatus) string {
	var parts []string
	if len(in.Waiting) > 0 {
		call := in.Waiting[0]
		parts = append(parts, strings.TrimSpace(call.Method+" "+call.Tool)+" has waited "+Ago(call.Since))
	}
	if in.State == projector.Dormant {
		parts = append(parts, cmp.Or(dormantBecause[in.Cause], string(in.Cause)))
	} else if in.StartedFor != "" {
		parts = append(parts, "started because "+in.StartedFor)
	}
	return cmp.Or(strings.Join(parts, "; "), "-")
}
