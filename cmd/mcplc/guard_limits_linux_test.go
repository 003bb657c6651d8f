package main

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/fixture"
)

func init() { hostOrders["grow"] = func() { holdPages(false) } }

func TestGuardEndsAHostThatIsOverItsMemoryLimit(t *testing.T) {
	t.Parallel()
	s := newRunSite(t)
	g := s.guard([]string{"--max-memory=200MiB"}, s.server(fixture.Deaf)...)
	g.send("grow\n")
	require.Error(t, g.cmd.Wait())
	assert.Empty(t, s.tree.Alive())
	assert.Regexp(t, "gateway was stopped because it used .*, over its memory limit of 200 MiB", g.stderr.String())
	assert.Contains(t, s.mcplc(0, "explain"), "over its memory limit of 200 MiB")
}

func TestGuardWithOrExecRestartsOnAFullVolume(t *testing.T) {
	t.Parallel()
	if !fixture.InNamespace(t) {
		return
	}
	volume := t.TempDir()
	require.NoError(t, unix.Mount("tmpfs", volume, "tmpfs", 0, "size=4m,mode=0700"))
	t.Cleanup(func() { assert.NoError(t, unix.Unmount(volume, unix.MNT_DETACH)) })
	s, filler := newRunSite(t), filepath.Join(volume, "filler")
	s.dir = filepath.Join(volume, "state")
	require.ErrorIs(t, os.WriteFile(filler, make([]byte, 5<<20), 0o600), unix.ENOSPC)
	s.startGuard(s.command("mcplc", s.guardWords(nil)...)).exits(125)

	g := s.guard([]string{"--or-exec", "--restart"}, s.server(fixture.Deaf)...)
	g.send("exit 3\n")
	g.expect("up")
	assert.Len(t, s.tree.Alive(), 2)
	assert.Contains(t, s.mcplc(0, "ps"), "The log cannot be written")

	require.NoError(t, os.Remove(filler))
	require.True(t, fixture.Eventually(func() bool { return !s.ps().LogBehind && len(s.ps().Active) == 1 }))
	g.hangUp().exits(0)
	assert.Len(t, s.events(events.Spawned), 2)
	assert.Contains(t, g.stderr.String(), "the log is behind")
	assert.Contains(t, g.stderr.String(), "is cooling down")
}

func TestGuardWithOrExecDoesWithoutAStateDirectory(t *testing.T) {
	t.Parallel()
	s := newRunSite(t)
	file := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(file, nil, 0o600))
	g := s.guard([]string{"--or-exec", "--dir", filepath.Join(file, "state")}, s.server(fixture.Deaf)...)
	g.send("exit 3\n")
	g.exits(3)
	assert.Empty(t, s.tree.Alive())
	assert.Contains(t, g.stderr.String(), "guarding gateway with no record")
}

func TestGuardWithOrExecBecomesItsHostWhereItCannotSeeProcesses(t *testing.T) {
	t.Parallel()
	if !fixture.InNamespace(t) {
		return
	}
	s := newRunSite(t)
	require.NoError(t, unix.Mount("tmpfs", "/proc", "tmpfs", 0, ""))
	t.Cleanup(func() { assert.NoError(t, unix.Unmount("/proc", unix.MNT_DETACH)) })
	s.startGuard(s.command("mcplc", "guard", "--", "sh", "-c", "exit 3")).exits(125)

	g := s.startGuard(s.command("mcplc", "guard", "--or-exec", "--", "sh", "-c", "echo pid $$.; exit 3"))
	g.expect(fmt.Sprintf("pid %d.", g.cmd.Process.Pid))
	g.exits(3)
	assert.Contains(t, g.stderr.String(), "running sh unguarded")
}
