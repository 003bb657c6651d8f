package proc

import (
	"encoding/binary"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mcplc/mcplc/platform/internal/tree"
)

// What macOS's kernel returns is parsed here, where every system can test it.

// parseProcArgs parses kern.procargs2: the number of arguments, the program's path
// padded to eight bytes, then the arguments and the environment, each ended by a NUL.
func parseProcArgs(raw []byte) (program tree.Program, env []string) {
	if len(raw) < 4 {
		return tree.Program{}, nil
	}
	path, rest, _ := strings.Cut(string(raw[4:]), "\x00")
	// Any NUL beyond the padding is an empty argument. To skip it would pass off a
	// variable, perhaps a secret, as the last argument.
	for n := len(path) + 1; n%8 != 0; n++ {
		rest = strings.TrimPrefix(rest, "\x00")
	}
	words := strings.Split(rest, "\x00")
	words = words[:len(words)-1] // what no NUL ends was cut short
	count := min(uint32(len(words)), binary.LittleEndian.Uint32(raw))
	args, env := words[:count:count], words[count:]
	// A program that sets its title blanks the rest of its arguments.
	for len(args) > 0 && args[len(args)-1] == "" {
		args = args[:len(args)-1]
	}
	return tree.Program{Path: path, Args: args}, slices.DeleteFunc(env, func(entry string) bool { return entry == "" })
}

// The sizes of struct rusage_info_v0, proc_uniqidentifierinfo and proc_pidcoalitioninfo.
const usageSize, versionsSize, coalitionSize = 96, 56, 40

// parseUsage takes the physical footprint, which unlike the resident size counts compressed
// pages, and the user and system times. Those are in ticks: nanoseconds only on Intel.
func parseUsage(raw [usageSize]byte, hertz uint64) (memory uint64, cpu time.Duration) {
	const user, system, footprint = 16, 24, 72
	field := func(offset int) uint64 { return binary.LittleEndian.Uint64(raw[offset:]) }
	if hertz != 0 {
		cpu = time.Duration(float64(field(user)+field(system)) / float64(hertz) * float64(time.Second))
	}
	return field(footprint), cpu
}

// parseVersions takes p_idversion and p_orig_ppidversion. Older kernels leave the second zero.
func parseVersions(raw [versionsSize]byte) (own, parent uint32) {
	return binary.LittleEndian.Uint32(raw[32:]), binary.LittleEndian.Uint32(raw[36:])
}

// parseCoalition takes the id of the resource coalition.
func parseCoalition(raw [coalitionSize]byte) uint64 { return binary.LittleEndian.Uint64(raw[:]) }

// listCache saves reading again, at every sample, what a process cannot have changed.
type listCache struct {
	mu    sync.Mutex
	byPID map[int]*cached
}

type cached struct {
	start         uint64
	parentVersion uint32
	// env was read at that version, and holds until an exec gives the process another.
	version uint32
	env     []string
}

// fill gives a listing its parent versions, and forgets the processes that it lacks.
func (c *listCache) fill(all []tree.Info, parentVersion func(pid int) uint32) {
	c.mu.Lock()
	defer c.mu.Unlock()
	listed := make(map[int]*cached, len(all))
	for i, p := range all {
		entry := c.byPID[p.PID]
		if entry == nil || entry.start != p.Start {
			entry = &cached{start: p.Start, parentVersion: parentVersion(p.PID)}
		}
		listed[p.PID], all[i].ParentVersion = entry, entry.parentVersion
	}
	c.byPID = listed
}

// environ reads the environment of a listed process once for each version. It keeps
// no empty reading, which a process in the middle of an exec gives.
func (c *listCache) environ(pid int, version uint32, read func() []string) []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	entry := c.byPID[pid]
	if entry == nil || version == 0 {
		return read()
	}
	if entry.version != version || len(entry.env) == 0 {
		entry.version, entry.env = version, read()
	}
	return entry.env
}
