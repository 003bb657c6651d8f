package engine

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/npx"
	"github.com/mcplc/mcplc/internal/test/logtest"
)

func TestAnInstallIsStoppedWhenItsTimeIsUp(t *testing.T) {
	dir := t.TempDir()
	state, begun := filepath.Join(dir, "state"), filepath.Join(dir, "begun")
	require.NoError(t, syscall.Mkfifo(begun, 0o600))
	helper := &helperEngine{job: npx.Job{StateDir: state, Server: npx.Server{Name: "a", Dir: dir}}}
	ctx, timeIsUp := context.WithCancel(t.Context())
	child := make(chan string, 1)
	go func() {
		defer timeIsUp()
		pid, _ := os.ReadFile(begun) // then it is no number
		child <- strings.TrimSpace(string(pid))
	}()

	_, err := helper.Run(ctx, []string{"sh", "-c", "sleep 3600 & echo $! >begun; wait"}, "to install", false)
	helper.close()
	require.ErrorContains(t, err, "ten minutes")
	pid, err := strconv.Atoi(<-child)
	require.NoError(t, err)
	require.ErrorIs(t, syscall.Kill(pid, 0), syscall.ESRCH)
	require.True(t, slices.ContainsFunc(logtest.Events(t, state), func(e events.Event) bool {
		return e.Kind == events.StopRequested && e.Cause == events.CauseLifetime
	}))
	logtest.Verify(t, state)
}
