package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/sys"
	"github.com/mcplc/mcplc/platform"
)

// A leak is a running copy of a configured server whose client is gone for good. Finding and
// judging leaks only reads.

// leakTree is a running copy of a configured server.
type leakTree struct {
	// Commands are the indexes of those that it matches.
	Commands []int
	Leader   platform.Info
}

// findLeaks lists this user's topmost processes that match one of the commands, oldest first.
func findLeaks(commands []serverCommand) (trees []leakTree, _ error) {
	table := platform.Local()
	census, err := table.Scan()
	if err != nil {
		return nil, err
	}
	all, matched := map[int]platform.Info{}, map[int][]int{}
	for _, p := range census.All() {
		all[p.PID] = p
		if p.Ended || !ownedByUser(p.PID) {
			continue
		}
		args := table.Program(p.PID).Args
		for i, c := range commands {
			if len(args) > 0 && c.matches(args, func() string { return workDir(p.PID) }) {
				matched[p.PID] = append(matched[p.PID], i)
			}
		}
	}
	below := func(p platform.Info) bool {
		for range len(all) { // readings from different instants could form a loop
			p = all[p.PPID]
			if p.PID == 0 || matched[p.PID] != nil {
				break
			}
		}
		return p.PID != 0
	}
	for pid, indexes := range matched {
		// A scan does not read the whole identity.
		if leader, err := platform.Reread(table, all[pid].Identity); err == nil && !below(leader) {
			trees = append(trees, leakTree{indexes, leader})
		}
	}
	slices.SortFunc(trees, func(a, b leakTree) int {
		return cmp.Or(cmp.Compare(a.Leader.Start, b.Leader.Start), a.Leader.PID-b.Leader.PID)
	})
	return trees, nil
}

// leakMembers returns what the ladder would end, and what it would spare.
func leakMembers(leader platform.Info, spare []string) (ending, spared platform.Members, _ error) {
	members, err := platform.NewTree(platform.Local(), platform.Claim{
		Instance: "leak", // as every process has the empty marker
		Leader:   leader.Process(), Cleanup: events.Cleanup{Spare: spare, PIDOnly: true},
	}, nil).Members()
	for _, m := range members {
		if m.Spared == "" || m.Spared == events.SparedShared { // a back end in use saves the whole tree
			ending = append(ending, m)
		} else {
			spared = append(spared, m)
		}
	}
	return ending, spared, err
}

// errInUse is the verdict on a server whose client is there.
var errInUse = errors.New("the other end of its stdin is open")

// judgeLeak returns the evidence that a tree has leaked. An error says why it is to be left
// alone. The members are those that would end.
func judgeLeak(leader platform.Info, members platform.Members) (evidence string, _ error) {
	evidence, err := abandonedEvidence(leader.PID, members)
	if err != nil {
		return "", err
	}
	table := platform.Local()
	for _, m := range members {
		switch {
		case m.Protected:
			return "", errors.New("this command runs inside its tree")
		case table.Variable(m.PID, platform.MarkerVariable) != "":
			return "", errors.New("it was started below mcplc, so it is for 'mcplc stop' or 'mcplc reap', with the --dir of that run")
		case sys.IsContainerClient(m.Name):
			return "", errors.New("it runs a container, which would outlive it; 'docker ps' or 'podman ps' shows that")
		}
	}
	// Read last, it shows whose descriptors those were.
	if now, err := platform.Reread(table, leader.Identity); err != nil || now.Ended || len(members) == 0 {
		return "", errors.New("it ended during the look")
	}
	return evidence, nil
}

// EndLeaks ends the leaks that the user has confirmed and that a later look still found. It calls
// skipped for each of the others. The log records how the user confirmed, such as "with --yes".
func EndLeaks(ctx context.Context, eng *engine.Engine, confirmed, still []Leak, how string, skipped func(Leak)) ([]engine.Reaping, error) {
	reapings := make([]engine.Reaping, len(confirmed))
	errs := make([]error, len(confirmed))
	var all sync.WaitGroup
	for i, leak := range confirmed {
		now := slices.IndexFunc(still, func(other Leak) bool { return other.Leader.Same(leak.Leader) })
		if now < 0 {
			skipped(leak)
			continue
		}
		reason := fmt.Sprintf("user %d confirmed it %s; %s", os.Getuid(), how, still[now].Evidence)
		spec := engine.Spec{Name: leak.Server, Spare: slices.Concat(leak.Spare, still[now].Spare)}
		all.Go(func() { reapings[i], errs[i] = eng.EndLeak(ctx, leak.Leader, spec, reason) })
	}
	all.Wait()
	return slices.DeleteFunc(reapings, func(r engine.Reaping) bool { return r.Instance == "" }), errors.Join(errs...)
}
