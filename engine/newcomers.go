package engine

import (
	"os"
	"slices"
	"strings"
	"time"

	"github.com/mcplc/mcplc/platform"
)

// execLooks is how often, a millisecond apart, a child is read until it shows what it
// runs. No portable call announces an exec.
const execLooks = 100

// newcomers lists the host's children that an earlier census lacks and opts accepts.
func (e *Engine) newcomers(before *platform.Census, opts TrackOptions) (found []platform.Info, err error) {
	table, host := e.sys.table(), e.started.Owner.PID
	now, err := table.Scan()
	if err != nil {
		return nil, err
	}
	seen, hostArgs := slices.Clone(before.Children(host)), table.Program(host).Args
	byPID := func(a, b platform.Info) int { return a.PID - b.PID }
	for _, listed := range slices.SortedFunc(slices.Values(now.Children(host)), byPID) {
		if slices.ContainsFunc(seen, func(p platform.Info) bool { return p.Same(listed.Identity) }) || family.knows(listed.Identity) {
			continue
		}
		seen = append(seen, listed)
		args := settledArgs(table, listed, hostArgs)
		if len(args) == 0 || helper(table, listed.PID) || opts.skips(args) || !opts.Match(listed.PID, args) {
			continue
		}
		// Read last, it shows whose arguments those were, and the group that it has joined since.
		if child, err := platform.Reread(table, listed.Identity); err == nil && e.isChild(child) {
			found = append(found, child)
		}
	}
	return found, nil
}

// settledArgs returns a child's own arguments, or none. Until its exec it shows the
// host's, and during one nothing or a mix.
func settledArgs(table platform.Table, child platform.Info, hostArgs []string) []string {
	for range execLooks {
		args := table.Program(child.PID).Args
		if len(args) > 0 && !slices.Equal(args, hostArgs) && slices.Equal(args, table.Program(child.PID).Args) {
			return args
		}
		if p, err := platform.Reread(table, child.Identity); err != nil || p.Ended {
			break
		}
		time.Sleep(time.Millisecond)
	}
	return nil
}

// helper recognises a program that an engine runs for itself, such as docker, by a
// marker that it has not inherited.
func helper(table platform.Table, pid int) bool {
	marker := table.Variable(pid, platform.MarkerVariable)
	return marker != "" && marker != os.Getenv(platform.MarkerVariable)
}

func (opts TrackOptions) skips(args []string) bool {
	rest := strings.ToLower(strings.Join(args[1:], "\x00"))
	return slices.ContainsFunc(opts.Skip, func(marker string) bool { return strings.Contains(rest, strings.ToLower(marker)) })
}
