package statedir

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
)

func TestABellRingsInADirectoryOfAnyLength(t *testing.T) {
	dir, run := filepath.Join(t.TempDir(), strings.Repeat("long", 30)), events.RunID(rand.Text())
	require.NoError(t, os.MkdirAll(filepath.Join(dir, "locks"), 0o700))
	require.False(t, RingBell(dir, run))
	rung := make(chan struct{}, 2)
	stop, err := ListenBell(dir, run, func() { rung <- struct{}{} })
	require.NoError(t, err)
	for range 2 {
		require.True(t, RingBell(dir, run))
		<-rung
	}
	stop()
	require.False(t, RingBell(dir, run))
	left, err := os.ReadDir(filepath.Join(dir, "locks"))
	require.NoError(t, err)
	require.Empty(t, left)
}
