package scenarios

import (
	"io"
	"os"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/ptr"
	"github.com/mcplc/mcplc/internal/test/fixture"
	"github.com/mcplc/mcplc/internal/test/fixture/rig"
)

// smallCgroup makes a child of this process's memory cgroup that holds 16 MiB.
func smallCgroup(t *testing.T) string {
	groups, err := os.ReadFile("/proc/self/cgroup")
	require.NoError(t, err)
	for _, v := range []struct{ line, root, limit, swap string }{
		{`(?m)^\d+:memory:(.*)$`, "/sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.swappiness"},
		{`(?m)^0::(.*)$`, "/sys/fs/cgroup", "memory.max", "memory.swap.max"},
	} {
		own := regexp.MustCompile(v.line).FindSubmatch(groups)
		if own == nil {
			continue
		}
		dir, err := os.MkdirTemp(v.root+string(own[1]), "oom-test")
		if err != nil {
			t.Skip("cannot make a memory cgroup:", err)
		}
		t.Cleanup(func() { assert.True(t, fixture.Eventually(func() bool { return os.Remove(dir) == nil })) })
		if _, err := os.Stat(dir + "/" + v.limit); err != nil {
			break
		}
		require.NoError(t, os.WriteFile(dir+"/"+v.limit, []byte("16M"), 0))
		_ = os.WriteFile(dir+"/"+v.swap, []byte("0"), 0) // there may be no swap to account for
		return dir
	}
	t.Skip("cannot limit a cgroup's memory here")
	return ""
}

func TestAKillForMemoryIsToldFromAnyOther(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		script string
		code   *int
		oom    bool
	}{
		"the leader":                {script: "exec tail /dev/zero", oom: true},
		"a child behind a launcher": {script: "tail /dev/zero; exit $?", code: ptr.To(137), oom: true},
		"somebody's kill -9":        {script: "kill -9 $$"},
		"a status of 137":           {script: "exit 137", code: ptr.To(137)},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cgroup, r := smallCgroup(t), rig.New(t)
			script := "echo $$ >" + cgroup + "/cgroup.procs; sleep 600 & read line; " + c.script
			srv := r.Spawn(r.Open(), engine.Spec{Name: "hungry", Command: "/bin/sh", Args: []string{"-c", script}})
			r.Await(srv.ID(), events.DescendantsSeen)
			_, err := io.WriteString(srv.Stdin(), "\n")
			require.NoError(t, err)

			exited := r.Await(srv.ID(), events.Exited)
			assert.Equal(t, c.code, exited.ExitCode)
			assert.Equal(t, c.oom, exited.OOM)
		})
	}
}
