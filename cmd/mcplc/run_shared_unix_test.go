//go:build unix

package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/statedir"
	"github.com/mcplc/mcplc/internal/test/fixture"
)

func init() {
	programs["run-lock-holder"] = func() {
		lock, err := statedir.AcquireLock(context.Background(), os.Args[1])
		fixture.Must(err)
		fmt.Println("held")
		_, _ = io.Copy(io.Discard, os.Stdin)
		fixture.Must(lock.Unlock())
	}
}

func TestTwentyWrappersShareALogWhoseLockThenSticks(t *testing.T) {
	t.Parallel()
	const copies = 20
	s := newRunSite(t)
	active := func() int {
		out, err := s.command("mcplc", "ps", "--json").Output()
		require.NoError(t, err)
		var status struct{ Active []json.RawMessage }
		require.NoError(t, json.Unmarshal(out, &status))
		return len(status.Active)
	}
	var wrappers []*runWrapper
	for range copies {
		wrappers = append(wrappers, s.run(nil, fixture.Deaf))
	}
	assert.LessOrEqual(t, active(), copies)
	for _, w := range wrappers {
		w.greeted()
	}
	s.await(copies, events.Ready)
	require.Equal(t, copies, active())

	holder := s.start(s.command("run-lock-holder", filepath.Join(s.dir, "events.lock")))
	require.True(t, bufio.NewScanner(holder.stdout).Scan())
	holder.signal(syscall.SIGSTOP)

	refused := s.run(nil, fixture.Polite)
	unprotected := s.run([]string{"--or-exec"}, fixture.Polite)
	assert.Equal(t, copies, active())
	for _, w := range wrappers {
		assert.Equal(t, "alive", w.echo("alive"))
		w.hangUp()
	}
	refused.exits(125)
	assert.Regexp(t, `(?m)^mcplc: .*lock.*\n\z`, refused.stderr.String())
	unprotected.greeted().hangUp().exits(0)
	assert.Contains(t, unprotected.stderr.String(), "unprotected")
	s.tree.AwaitGone()
	assert.Len(t, s.tree.All(), copies+1)

	holder.signal(syscall.SIGKILL)
	_ = holder.cmd.Wait()
	for _, w := range wrappers {
		w.exits(0)
	}
	s.run(nil, fixture.Polite).greeted().hangUp().exits(0)
	assert.Zero(t, active())
}

func TestAWakeWhileTheLogFailsIsRecordedAfterwards(t *testing.T) {
	t.Parallel()
	s := newRunSite(t)
	w := s.run([]string{"--idle=500ms", "--or-exec"}, fixture.Launcher).greeted()
	starts := len(s.events(events.SpawnRequested))
	s.await(starts, events.Reaped)
	lock, err := statedir.AcquireLock(t.Context(), filepath.Join(s.dir, "events.lock"))
	require.NoError(t, err)

	assert.Equal(t, "awake", w.echo("awake"))
	require.NoError(t, w.Begin("hang", ""))
	w.echo("it has the call")
	require.NoError(t, lock.Unlock())
	require.True(t, fixture.Eventually(func() bool {
		active := s.ps().Active
		return len(active) == 1 && active[0].PID != 0 && active[0].Cause == ""
	}))
	assert.Empty(t, s.ps().Dormant)
	assert.Greater(t, len(s.events(events.Spawned)), starts)
	s.mcplc(0, "stop", "fixture")
	_ = w.cmd.Wait()
	assert.Contains(t, w.stderr.String(), "running fixture unprotected")
	assert.Empty(t, s.tree.Alive())
}
