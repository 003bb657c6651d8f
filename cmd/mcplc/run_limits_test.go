package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/fixture"
)

func init() {
	programs["limits-server"], programs["limits-hog"] = serveLimits, hog
}

// hog grows by 160 MiB a second until it is killed. It stops at 1 GiB for the machine's sake.
func hog() {
	fixture.SelfDestruct()
	signal.Ignore(syscall.SIGTERM)
	var kept [][]byte
	for range time.Tick(25 * time.Millisecond) {
		if len(kept) < 256 {
			kept = append(kept, bytes.Repeat([]byte{1}, 4<<20))
		}
	}
}

// serveLimits has a tool for each way of being slow. Its replies to probes come in two pieces.
func serveLimits() {
	fixture.SelfDestruct()
	var slow json.RawMessage // the id of the call that waits for probes
	var probes []string
	answer := func(id json.RawMessage, text string) {
		fmt.Printf(`{"jsonrpc":"2.0","id":%s,"result":{"content":[{"text":%q}]}}`+"\n", id, text)
	}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		var r struct {
			ID     json.RawMessage
			Method string
			Params struct{ Name string }
		}
		if json.Unmarshal(lines.Bytes(), &r) != nil {
			fixture.Exit(fixture.StatusBroken)
		}
		switch {
		case r.ID == nil:
		case r.Method == "ping" || r.Method == "server/discover":
			fmt.Print(`{"jsonrpc":"2.0","result":{},`)
			time.Sleep(time.Millisecond)
			fmt.Printf(`"id":%s}`+"\n", r.ID)
			probes = append(probes, r.Method)
			if len(probes) == 3 {
				answer(slow, strings.Join(probes, " "))
			}
		case r.Params.Name == "slow":
			slow = r.ID
		case r.Params.Name == "grow":
			_ = exec.Command("limits-hog").Run()
		case r.Params.Name == "freeze":
			fmt.Print(`{"jsonrpc":"2.0","method":"notifications/mess`)
			time.Sleep(time.Hour)
		case r.Params.Name == "progress":
			for range 150 {
				time.Sleep(10 * time.Millisecond)
				fmt.Println(`{"jsonrpc":"2.0","method":"notifications/progress","params":{}}`)
			}
			answer(r.ID, "done")
		case r.Params.Name == "ask":
			fmt.Println(`{"jsonrpc":"2.0","id":"q","method":"elicitation/create","params":{}}`)
			lines.Scan()
			answer(r.ID, lines.Text())
		default:
			answer(r.ID, "")
		}
	}
}

func (s *runSite) limited(flags ...string) *runWrapper {
	return s.start(s.command("mcplc", append(append([]string{"run", "--name=limited", "--max-cooldown=10ms"}, flags...), "limits-server")...))
}

func TestRunKillsATreeThatGrowsPastItsLimit(t *testing.T) {
	t.Parallel()
	s := newRunSite(t)
	w := s.limited("--max-memory=150MiB", "--grace=1h", "--restart").greeted()
	_, err := w.Call("grow", "")
	require.ErrorContains(t, err, "over its memory limit of 150 MiB")
	_, err = w.Call("other", "")
	require.NoError(t, err, "it is back")
	w.hangUp().exits(0)

	require.NotContains(t, w.stderr.String(), "raise --grace")
	stop := s.events(events.StopRequested)[0]
	require.Equal(t, events.CauseMemory, stop.Cause)
	require.Greater(t, s.events(events.Exited)[0].Memory, uint64(150<<20))
	require.Equal(t, stop.Reason, s.events(events.CooldownStarted)[0].Reason)
	require.Contains(t, s.mcplc(0, "explain", string(stop.Instance)), "because "+stop.Reason+".")
	require.Contains(t, s.mcplc(0, "explain"), "raise --max-memory")
}

func TestRunEndsAHungServerAndSaysSoToItsCalls(t *testing.T) {
	t.Parallel()
	s := newRunSite(t)
	w := s.limited("--hang-timeout=300ms", "--grace=50ms").greeted()
	require.NoError(t, w.Begin("freeze", ""))
	var lines []string
	for out := bufio.NewScanner(w.stdout); out.Scan(); {
		lines = append(lines, out.Text())
	}
	_ = w.cmd.Wait()
	require.NotZero(t, w.cmd.ProcessState.ExitCode())
	require.Regexp(t, `^\{"jsonrpc":"2.0","id":2,"error":.*silent for 300ms`, lines[len(lines)-1])
	require.Contains(t, w.stderr.String(), "limited was stopped because it hung")
	require.Equal(t, events.CauseHung, s.events(events.StopRequested)[0].Cause)
	require.Len(t, s.events(events.CooldownStarted), 1)
}

func TestRunLeavesASlowServerThatIsThere(t *testing.T) {
	t.Parallel()
	const outlast = 1500 * time.Millisecond // what must not happen has no condition to wait for
	for name, try := range map[string]func(*testing.T, *runWrapper){
		"it answers pings": func(t *testing.T, w *runWrapper) {
			probes, err := w.greeted().Call("slow", "")
			require.NoError(t, err, "the client sees no reply but its own")
			require.Equal(t, "ping ping ping", probes)
		},
		"it answers discover": func(t *testing.T, w *runWrapper) {
			_, err := w.Call("other", "")
			require.NoError(t, err)
			probes, err := w.Call("slow", "")
			require.NoError(t, err)
			require.Equal(t, "server/discover server/discover server/discover", probes)
		},
		"it reports progress": func(t *testing.T, w *runWrapper) {
			require.NoError(t, w.greeted().Begin("progress", ""))
			out := bufio.NewScanner(w.stdout)
			for range 150 + 1 {
				require.True(t, out.Scan())
			}
			require.Contains(t, out.Text(), "done")
		},
		"it waits for the person": func(t *testing.T, w *runWrapper) {
			require.NoError(t, w.greeted().Begin("ask", ""))
			out := bufio.NewScanner(w.stdout)
			require.True(t, out.Scan())
			time.Sleep(outlast)
			w.send(`{"jsonrpc":"2.0","id":"q","result":{"action":"accept"}}` + "\n")
			require.True(t, out.Scan())
			require.Contains(t, out.Text(), "accept")
		},
		"the client is in the middle of a line": func(t *testing.T, w *runWrapper) {
			w.greeted().send(`{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"slow"}}` + "\n" + `{"jsonrpc":"2.0",`)
			time.Sleep(outlast)
			w.send(`"id":3,"method":"tools/call"}` + "\n" + `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":2}}` + "\n")
			out := bufio.NewScanner(w.stdout)
			require.True(t, out.Scan())
			require.Contains(t, out.Text(), `"id":3,"result"`)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newRunSite(t)
			w := s.limited("--hang-timeout=1s", "--grace=1m")
			try(t, w)
			w.hangUp().exits(0)
			require.Empty(t, s.events(events.CooldownStarted))
		})
	}
}
