package proc

import (
	"encoding/binary"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/platform/internal/tree"
)

func procArgs(count uint32, text string) []byte {
	return append(binary.LittleEndian.AppendUint32(nil, count), text...)
}

func TestParseProcArgs(t *testing.T) {
	for name, c := range map[string]struct {
		raw       []byte
		path      string
		args, env []string
	}{
		"padded path":     {procArgs(2, "/bin/node\x00\x00\x00\x00\x00\x00\x00node\x00a b\x00A=1\x00\x00\x00B=2\x00"), "/bin/node", []string{"node", "a b"}, []string{"A=1", "B=2"}},
		"empty name":      {procArgs(2, "/bin/sh\x00\x00x\x00SECRET=1\x00"), "/bin/sh", []string{"", "x"}, []string{"SECRET=1"}},
		"rewritten title": {procArgs(3, "/bin/sh\x00npm exec\x00\x00\x00\x00\x00A=1\x00"), "/bin/sh", []string{"npm exec"}, []string{"A=1"}},
		"no environment":  {procArgs(1, "/bin/sh\x00sh\x00"), "/bin/sh", []string{"sh"}, []string{}},
		"cut short":       {procArgs(1<<32-1, "/bin/sh\x00sh\x00hal"), "/bin/sh", []string{"sh"}, []string{}},
		"only a count":    {procArgs(1, ""), "", []string{}, []string{}},
		"unreadable":      {},
	} {
		program, env := parseProcArgs(c.raw)
		assert.Equal(t, tree.Program{Path: c.path, Args: c.args}, program, name)
		assert.Equal(t, c.env, env, name)
	}
}

func TestParseUsage(t *testing.T) {
	var raw [usageSize]byte
	for i, n := range []uint64{1, 2, 24e6, 12e6, 3, 4, 5, 6, 1 << 20, 5 << 20, 7, 8} {
		binary.LittleEndian.PutUint64(raw[8*i:], n)
	}
	for hertz, want := range map[uint64]time.Duration{24e6: 1500 * time.Millisecond, 1e9: 36 * time.Millisecond, 0: 0} {
		memory, cpu := parseUsage(raw, hertz)
		assert.EqualValues(t, 5<<20, memory)
		assert.InDelta(t, want, cpu, 1)
	}
}

func TestParseVersionsAndCoalition(t *testing.T) {
	own, parent := parseVersions([versionsSize]byte{16: 1, 24: 2, 32: 3, 36: 4, 40: 5})
	assert.Equal(t, []uint32{3, 4}, []uint32{own, parent})
	assert.EqualValues(t, 6, parseCoalition([coalitionSize]byte{0: 6, 8: 7}))
}

func TestTheListCacheReadsOnlyWhatMayHaveChanged(t *testing.T) {
	var c listCache
	var reads uint32
	list := func(start uint64) uint32 {
		all := []tree.Info{{Identity: events.Identity{PID: 5, Start: start}}}
		c.fill(all, func(int) uint32 { reads++; return reads })
		return all[0].ParentVersion
	}
	assert.Equal(t, []uint32{1, 1, 2}, []uint32{list(10), list(10), list(11)})

	environ := func(version uint32, now ...string) []string {
		return c.environ(5, version, func() []string { return now })
	}
	assert.Empty(t, environ(1))
	assert.Equal(t, []string{"A=1"}, environ(1, "A=1"))
	assert.Equal(t, []string{"A=1"}, environ(1, "not read"))
	assert.Equal(t, []string{"B=2"}, environ(2, "B=2"), "after an exec")
	c.fill(nil, nil)
	assert.Empty(t, c.byPID)
}
