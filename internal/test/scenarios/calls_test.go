package scenarios

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/fixture"
	"github.com/mcplc/mcplc/internal/test/fixture/rig"
	"github.com/mcplc/mcplc/internal/test/logtest"
	"github.com/mcplc/mcplc/internal/usage"
	"github.com/mcplc/mcplc/replay"
)

// caller is the client of a wrapper or a [poolGateway] that keeps its own account of its calls.
type caller struct {
	t            *testing.T
	program, dir string
	server       string
	pooled       bool

	cmd  *exec.Cmd
	in   io.WriteCloser
	out  *bufio.Reader
	made []string // each as "tool outcome"
	lost uint64   // how many more were made, whose lines a kill has cut off
	id   int
}

type callLine struct {
	usage.Call
	Instance events.InstanceID `json:"instance"`
}

func (c *caller) mcplc(args ...string) string {
	out, err := exec.Command(c.program, append([]string{"--dir", c.dir}, args...)...).Output()
	require.NoError(c.t, err, args)
	return string(out)
}

func (c *caller) start(flags ...string) {
	command, args := fixture.Command(fixture.Polite)
	c.cmd = exec.CommandContext(c.t.Context(), c.program, slices.Concat([]string{"run", "--dir", c.dir, "--name", c.server}, flags, []string{"--", command}, args)...)
	if c.pooled {
		c.cmd = exec.CommandContext(c.t.Context(), fixture.Executable(), poolArg, c.dir, c.server)
	}
	var err error
	c.in, err = c.cmd.StdinPipe()
	require.NoError(c.t, err)
	out, err := c.cmd.StdoutPipe()
	require.NoError(c.t, err)
	c.out = bufio.NewReader(out)
	require.NoError(c.t, c.cmd.Start())
	c.ask(`"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"test","version":"1"}}`)
	c.send(`"method":"notifications/initialized"`)
	c.ask(`"tools/list"`)
}

func (c *caller) send(members string) {
	_, err := fmt.Fprintf(c.in, `{"jsonrpc":"2.0",%s}`+"\n", members)
	require.NoError(c.t, err)
}

func (c *caller) request(rest string) {
	c.id++
	c.send(fmt.Sprintf(`"id":%d,"method":%s`, c.id, rest))
}

// ask returns the message of the reply's error, if it has one.
func (c *caller) ask(rest string) string {
	c.request(rest)
	for {
		var reply struct {
			ID    int
			Error struct{ Message string }
		}
		line, err := c.out.ReadBytes('\n')
		require.NoError(c.t, err)
		require.NoError(c.t, json.Unmarshal(line, &reply))
		if reply.ID == c.id {
			return reply.Error.Message
		}
	}
}

func (c *caller) call(tool string) {
	request, outcome := fmt.Sprintf(`"tools/call","params":{"name":%q}`, tool), usage.Cancelled
	if tool == "hang" {
		c.request(request)
		c.send(fmt.Sprintf(`"method":"notifications/cancelled","params":{"requestId":%d}`, c.id))
		c.ask(`"ping"`)
	} else if message := c.ask(request); message == "" {
		outcome = usage.OK
	} else if strings.Contains(message, "before it answered") {
		outcome = usage.Unanswered
	} else {
		outcome = usage.ProtocolError
	}
	c.made = append(c.made, tool+" "+string(outcome))
}

func (c *caller) lines() (lines []callLine, told []string) {
	for text := range strings.Lines(c.mcplc("calls", "--json", c.server)) {
		var line callLine
		require.NoError(c.t, json.Unmarshal([]byte(text), &line))
		lines, told = append(lines, line), append(told, line.Tool+" "+string(line.Outcome))
	}
	return lines, told
}

// awaitLines returns once every call so far has its line: the last moment that a kill respects.
func (c *caller) awaitLines() {
	for deadline := time.Now().Add(fixture.Patience); ; time.Sleep(20 * time.Millisecond) {
		_, told := c.lines()
		if len(told) >= len(c.made) || time.Now().After(deadline) {
			require.Equal(c.t, c.made, told)
			return
		}
	}
}

// Generated sessions call, fail, cancel, crash their server and restart it, and end in order or by SIGKILL.
func TestTheClientTheLinesAndTheTotalsAgree(t *testing.T) {
	t.Parallel()
	seeds := uint64(3)
	if os.Getenv("MCPLC_TEST_LONG") != "" {
		seeds = 24
	}
	program := rig.CLI(t)
	for i := range 2 * seeds {
		seed, holder := i/2, []string{"wrapper", "pool"}[i%2]
		t.Run(fmt.Sprint(holder, " with seed ", seed), func(t *testing.T) {
			t.Parallel()
			dice := rand.New(rand.NewPCG(seed, 1))
			c := &caller{t: t, program: program, dir: filepath.Join(fixture.LockDir(t), "state"), server: "db", pooled: holder == "pool"}
			for session := range uint64(2) {
				c.start([][]string{{"--restart"}, {"--restart", "--lazy"}}[dice.IntN(2)]...)
				c.play(dice)
				if (seed+session)%2 == 0 {
					c.kill(dice)
				} else {
					require.NoError(t, c.in.Close())
					require.NoError(t, c.cmd.Wait())
				}
				c.checkRecord()
			}
		})
	}
}

func (c *caller) play(dice *rand.Rand) {
	c.call("echo")
	crashAt, restartAt := dice.IntN(30), dice.IntN(30)
	for i := range 20 {
		switch i {
		case crashAt:
			c.call("crash")
			c.call("echo")
		case restartAt:
			c.mcplc("restart", c.server)
		default:
			c.call([]string{"echo", "echo", "pid", "unknown", "hang"}[dice.IntN(5)])
		}
	}
}

// kill may lose the calls of the last moment, and no others.
func (c *caller) kill(dice *rand.Rand) {
	began := time.Now()
	c.call("echo") // a process that has just been restarted has no usage to record
	c.awaitLines()
	if dice.IntN(2) == 0 {
		logtest.Await(c.t, c.dir, func(e events.Event) bool { return e.Usage != nil && len(e.Usage.Tools) > 0 && e.Time.After(began) })
	}
	safe := len(c.made)
	for range 200 {
		c.call("echo")
	}
	require.NoError(c.t, c.cmd.Process.Kill())
	require.Error(c.t, c.cmd.Wait())
	c.mcplc("reap")
	_, told := c.lines()
	require.GreaterOrEqual(c.t, len(told), safe)
	kept := min(len(told), len(c.made))
	c.lost += uint64(len(c.made) - kept)
	c.made = c.made[:kept]
}

func (c *caller) checkRecord() {
	lines, told := c.lines()
	require.Equal(c.t, c.made, told)

	// Up to the last call that it has, the log agrees with the lines, tool by tool.
	inLog, upTo, complete := map[string]uint64{}, map[events.InstanceID]uint64{}, map[events.InstanceID]bool{}
	for _, e := range logtest.Events(c.t, c.dir) {
		if e.Usage == nil {
			continue
		}
		upTo[e.Instance] = max(upTo[e.Instance], e.Usage.CallsSoFar)
		complete[e.Instance] = complete[e.Instance] || e.Kind == events.Exited
		for _, tool := range e.Usage.Tools {
			for i, n := range (*usage.Tool)(&tool).Counts() {
				if n > 0 {
					inLog[fmt.Sprint(e.Instance, tool.Tool, usage.Outcomes[i])] += n
				}
			}
		}
	}
	inLines, failures := map[string]uint64{}, uint64(0)
	lastLine := map[events.InstanceID]uint64{}
	for _, line := range lines {
		lastLine[line.Instance] = max(lastLine[line.Instance], line.N)
		if line.N <= upTo[line.Instance] || complete[line.Instance] {
			inLines[fmt.Sprint(line.Instance, line.Tool, line.Outcome)]++
		}
		if line.Outcome.Failed() {
			failures++
		}
	}
	// Totals that were due just before a kill can have calls whose lines it has cut off. Those are all echoes.
	var onlyInLog uint64
	for id, n := range upTo {
		if n > lastLine[id] && !complete[id] {
			inLines[fmt.Sprint(id, "echo", usage.OK)] += n - lastLine[id]
			onlyInLog += n - lastLine[id]
		}
	}
	require.LessOrEqual(c.t, onlyInLog, c.lost)
	require.Equal(c.t, inLines, inLog)

	var rows []replay.ServerUsage
	require.NoError(c.t, json.Unmarshal([]byte(c.mcplc("usage", "--json")), &rows))
	require.Len(c.t, rows, 1)
	require.Equal(c.t, []uint64{uint64(len(c.made)) + onlyInLog, failures}, []uint64{rows[0].Calls, rows[0].Failures})
	require.Equal(c.t, rows[0].Sessions, rows[0].CallingSessions)
}
