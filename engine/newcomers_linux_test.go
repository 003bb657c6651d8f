package engine

import (
	"crypto/rand"
	"os"
	"os/exec"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/platform"
)

// disguised shows made-up arguments for every process but this one.
type disguised struct {
	platform.Table
	args func() []string
}

func (d disguised) Program(pid int) platform.Program {
	if pid == os.Getpid() {
		return d.Table.Program(pid)
	}
	return platform.Program{Args: d.args()}
}

// tracks reports whether a Track that accepts anything adopts a child with more variables.
func tracks(t *testing.T, table platform.Table, env ...string) bool {
	child := exec.Command("sleep", "60")
	child.Env = append(os.Environ(), env...)
	anyChild := TrackOptions{Spec: Spec{Name: "x"}, Match: func(int, []string) bool { return true }}
	adopted, err := openOn(t, table).Track(t.Context(), anyChild, child.Start)
	require.NoError(t, err)
	require.NoError(t, child.Process.Kill())
	require.Error(t, child.Wait())
	return len(adopted) > 0
}

func TestTrackWaitsForAChildToShowWhatItIs(t *testing.T) {
	hosts := func() []string { return platform.Local().Program(os.Getpid()).Args }
	require.False(t, tracks(t, disguised{platform.Local(), hosts}), "before its exec")
	changing := func() []string { return []string{rand.Text()} }
	require.False(t, tracks(t, disguised{platform.Local(), changing}), "during its exec")

	var readings atomic.Int32
	late := func() []string {
		if readings.Add(1) == 1 {
			return nil
		}
		return []string{"server"}
	}
	require.True(t, tracks(t, disguised{platform.Local(), late}), "after its exec")
}

func TestTrackSkipsWhatAnEngineRunsForItself(t *testing.T) {
	t.Setenv(platform.MarkerVariable, "the host's own")
	require.True(t, tracks(t, platform.Local()))
	require.False(t, tracks(t, platform.Local(), platform.MarkerVariable+"=none"))
}
