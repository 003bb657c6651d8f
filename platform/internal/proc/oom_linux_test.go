package proc

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestFindOOMCounter(t *testing.T) {
	root := t.TempDir()
	require.NoError(t, os.MkdirAll(root+"/app.scope/mcplc-1", 0o700))
	events := root + "/app.scope/memory.events"
	require.NoError(t, os.WriteFile(events, []byte("low 0\nmax 9\noom 4\noom_kill 3\noom_group_kill 1\n"), 0o600))
	v2 := "30 20 0:26 / " + root + " rw shared:4 - cgroup2 cgroup2 rw\n"
	v1 := "31 20 0:27 / /c/cpu rw - cgroup cgroup rw,cpu\n32 20 0:28 /outer /c/memory rw - cgroup cgroup rw,memory\n"

	assert.Equal(t, events, findOOMCounter("0::/app.scope/mcplc-1\n", v2))
	assert.Empty(t, findOOMCounter("0::/\n", v2))
	assert.Equal(t, "/c/memory/a:b/memory.oom_control", findOOMCounter("5:cpu:/\n4:memory:/outer/a:b\n0::/app.scope\n", v1+v2))
	assert.Empty(t, findOOMCounter("4:memory:/outer\n0::/app.scope\n", v2), "a controller that is not mounted")

	kills, ok := newLinux().OOMKills(events)
	assert.True(t, ok)
	assert.Equal(t, 3, kills)
	_, ok = newLinux().OOMKills(root + "/gone")
	assert.False(t, ok)
}
