package compat

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/fixture"
	"github.com/mcplc/mcplc/internal/test/fixture/rig"
	"github.com/mcplc/mcplc/internal/test/logtest"
)

func TestAReleaseReadsALogWithUsage(t *testing.T) {
	program := release(t)
	t.Parallel()
	home := fixture.LockDir(t)
	dir := filepath.Join(home, "state")
	released, current := version{t, program, home, dir}, version{t, rig.CLI(t), home, dir}
	w := current.run("new", fixture.Polite, "--grace=1m")
	logtest.Await(t, dir, func(e events.Event) bool { return e.Kind == events.Ready }) // or the call would ride on that
	w.requireAnswers(t)
	logtest.Await(t, dir, func(e events.Event) bool { return e.Kind == events.UsageSeen })
	require.Len(t, released.ps().Active, 1)
	old := released.run("old", fixture.Polite, "--grace=1m")
	old.requireAnswers(t)
	old.disconnect(t)
	w.disconnect(t)
	require.Equal(t, 1, released.count(events.UsageSeen))
	require.Contains(t, released.output("explain", "new"), "status 0")
	released.output("verify")
	current.output("verify")
	report := current.output("usage")
	require.Regexp(t, `new +1 +1 +1 +0 `, report)
	require.Contains(t, report, "The calls of 1 session are unknown")
}
