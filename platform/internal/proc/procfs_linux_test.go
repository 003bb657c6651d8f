package proc

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/platform/internal/tree"
)

func statLine(name, state string, flags, threads, exitSignal int) []byte {
	return fmt.Appendf(nil, "42 (%s) %s 7 8 9 0 -1 %d 1 77 0 0 30 20 0 0 20 0 %d 0 123456 1000 3 "+
		"18446744073709551615 0 0 0 0 0 0 0 0 0 0 0 0 %d 1 0 0 0 0 0\n", name, state, flags, threads, exitSignal)
}

func TestParseStat(t *testing.T) {
	for _, name := range []string{"node", "", "a) Z 1 1 (b", "two\nlines"} {
		got, err := parseStat(42, statLine(name, "S", 0x400000, 1, 17))
		require.NoError(t, err)
		assert.Equal(t, tree.Info{
			Identity: events.Identity{PID: 42, Start: 123456}, PPID: 7, PGID: 8, SID: 9, Name: name,
			Memory: 3 * uint64(os.Getpagesize()), CPU: 500 * time.Millisecond, Waited: 77,
		}, got)
	}
}

func TestParseStatKnowsTheStagesOfAnEnd(t *testing.T) {
	for name, c := range map[string]struct {
		line           []byte
		exiting, ended bool
		err            error
	}{
		"exiting":              {line: statLine("x", "R", flagExiting, 1, 17), exiting: true},
		"zombie":               {line: statLine("x", "Z", flagExiting, 1, 17), exiting: true, ended: true},
		"other threads run on": {line: statLine("x", "Z", flagExiting, 2, 17)},
		"dead":                 {line: statLine("x", "X", flagExiting, 1, 17), err: tree.ErrGone},
		"being removed":        {line: statLine("x", "Z", flagExiting, 0, 17), err: tree.ErrGone},
		"a thread":             {line: statLine("x", "S", 0, 2, -1), err: tree.ErrGone},
	} {
		got, err := parseStat(42, c.line)
		assert.Equal(t, c.err, err, name)
		assert.Equal(t, c.exiting, got.Exiting, name)
		assert.Equal(t, c.ended, got.Ended, name)
	}
}

func TestAMalformedStatIsNotAGoneProcess(t *testing.T) {
	for _, line := range []string{"", "42 )(", "42 (x", "42 (x) S 7 8 9"} {
		_, err := parseStat(42, []byte(line))
		require.Error(t, err, line)
		require.NotErrorIs(t, err, tree.ErrGone, line)
	}
}

func TestFindCgroup(t *testing.T) {
	mount := func(root, at string) string {
		return "30 1 0:9 / /sys/fs/cgroup/cpu rw - cgroup cgroup rw,cpu\n31 1 0:8 " + root + " " + at + " rw shared:4 - cgroup2 cgroup2 rw\n"
	}
	for name, c := range map[string]struct{ groups, mounts, want string }{
		"unified":                 {"0::/user.slice/app\n", mount("/", "/sys/fs/cgroup"), "/sys/fs/cgroup/user.slice/app"},
		"hybrid":                  {"10:cpu:/a\n0::/\n", mount("/", "/sys/fs/cgroup/unified"), "/sys/fs/cgroup/unified"},
		"a subtree is mounted":    {"0::/pod/box\n", mount("/pod", "/cg"), "/cg/box"},
		"the second mount has it": {"0::/pod/box\n", mount("/other", "/x") + mount("/pod", "/cg"), "/cg/box"},
		"the first is covered":    {"0::/pod/box\n", mount("/", "/cg") + mount("/pod", "/cg"), "/cg/box"},
		"a sibling is mounted":    {"0::/pod2\n", mount("/pod", "/cg"), ""},
		"outside the namespace":   {"0::/../other\n", mount("/", "/cg"), ""},
		"version 1 only":          {"10::/a\n", mount("/", "/cg"), ""},
		"not mounted":             {"0::/\n", "", ""},
	} {
		assert.Equal(t, c.want, findCgroup(c.groups, c.mounts), name)
	}
}

func TestDescendantsUnitesAllThreads(t *testing.T) {
	dir := t.TempDir()
	for thread, children := range map[[2]int]string{
		{10, 10}: "20 ", {10, 11}: "30 40 ",
		{20, 20}: "", {30, 30}: "50 10 ", // a reused pid can close a loop
		{99, 99}: "98 ",
	} {
		task := filepath.Join(dir, strconv.Itoa(thread[0]), "task", strconv.Itoa(thread[1]))
		require.NoError(t, os.MkdirAll(task, 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(task, "children"), []byte(children), 0o600))
	}
	assert.ElementsMatch(t, []int{10, 20, 30, 40, 50}, descendants(dir, []int{10, 30}))
}

func TestACgroupKnowsOfAnOOMKillOnlyFromItsCounter(t *testing.T) {
	dir := t.TempDir()
	assert.False(t, cgroup(dir).OOM(), "no memory controller")
	for kills, want := range map[string]bool{"0": false, "10": true} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, "memory.events"), []byte("max 7\noom 3\noom_kill "+kills+"\noom_group_kill 0\n"), 0o600))
		assert.Equal(t, want, cgroup(dir).OOM())
	}
}

func TestCollectingAChildShowsInItsParent(t *testing.T) {
	before, err := readStat(os.Getpid())
	require.NoError(t, err)
	require.NoError(t, exec.Command("/bin/sh", "-c", ":").Run())
	after, err := readStat(os.Getpid())
	require.NoError(t, err)
	assert.Greater(t, after.Waited, before.Waited)
}

func TestAScanFollowsWhatChangesItsPIDWhileTheReaderIsHeldUp(t *testing.T) {
	for name, c := range map[string]struct{ hopsInScan, hopsInReading int }{
		"during the scan and after it":   {5, 300},
		"to a pid that did not show yet": {0, 0},
	} {
		hopper := 100 + c.hopsInScan
		born, err := bornSince(100, func() int { return hopper }, func(pids []int) (found []tree.Info, err error) {
			hopper, c.hopsInReading = hopper+c.hopsInReading, 0
			if slices.Contains(pids, hopper) {
				found = append(found, tree.Info{Identity: events.Identity{PID: hopper}})
			}
			return found, nil
		})
		require.NoError(t, err)
		assert.Contains(t, born, tree.Info{Identity: events.Identity{PID: hopper}}, name)
	}
}
