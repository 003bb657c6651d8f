package conn

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/catalogue"
	"github.com/mcplc/mcplc/internal/statedir"
	"github.com/mcplc/mcplc/internal/wait"
)

// program is a server that runs in the test's process, until its input ends.
type program func(in io.ReadCloser, out io.WriteCloser)

// running is a program that runs, with room for what it has yet to read and to be read.
type running struct{ in, out chan string }

func startProcess(run program) *running {
	p := &running{make(chan string, 256), make(chan string, 256)}
	inR, inW := io.Pipe()
	outR, outW := io.Pipe()
	go func() {
		run(inR, outW)
		_, _ = inR.Close(), outW.Close()
	}()
	go func() {
		for line := range p.in {
			_, _ = io.WriteString(inW, line)
		}
		_ = inW.Close()
	}()
	go func() {
		defer close(p.out)
		for lines := bufio.NewReader(outR); ; {
			line, err := lines.ReadString('\n')
			if err != nil {
				return
			}
			p.out <- line
		}
	}()
	return p
}

// message is what the tests read of one.
type message struct {
	ID, Params, Result, Error json.RawMessage
	Method                    string
}

func parse(line string) (m message) {
	if err := json.Unmarshal([]byte(line), &m); err != nil {
		panic(err)
	}
	return m
}

func line(format string, args ...any) string {
	return `{"jsonrpc":"2.0",` + fmt.Sprintf(format, args...) + "}\n"
}

// world is a client of a program, which it reaches through a session or, with no stage, bare.
type world struct {
	t       *testing.T
	stage   *Stage
	program program
	puppet  *Puppet
	process *running
	// meta is the _meta of the client's requests in the modern era.
	meta string

	ids, starts int
	// heard has the methods that the latest server got, and told those that the client got.
	heard, told []string
	replies     map[string]message
	notes       []message
}

// tick is how finely the world's time passes.
const tick = 50 * time.Millisecond

// settle starts and stops servers, and carries lines, until nothing is left to do.
func (w *world) settle() {
	for w.step() {
	}
}

func (w *world) step() bool {
	synctest.Wait()
	var toClient, toServer, fromServer chan string
	if w.process != nil {
		fromServer = w.process.out
	}
	if w.stage != nil {
		toClient = w.stage.Stdout.Lines
		if w.puppet == nil && w.stage.Starting() {
			w.puppet, w.process, w.heard = w.stage.Start(), startProcess(w.program), nil
			w.starts++
			return true
		}
	}
	if w.puppet != nil {
		toServer = w.puppet.In.Lines
	}
	switch {
	case len(toClient) > 0:
		w.receive(parse(<-toClient))
	case len(toServer) > 0:
		line := <-toServer
		w.heard = append(w.heard, cmp.Or(parse(line).Method, "a reply"))
		w.process.in <- line
	case len(fromServer) > 0 && w.stage == nil:
		w.receive(parse(<-fromServer))
	case len(fromServer) > 0:
		w.puppet.Print(<-fromServer)
	case w.puppet != nil && wait.Closed(w.puppet.Stopping()):
		w.exit(0)
	default:
		return false
	}
	return true
}

func (w *world) receive(m message) {
	switch {
	case m.Method == "":
		require.NotContains(w.t, w.replies, string(m.ID), "a second reply")
		w.replies[string(m.ID)] = m
	case m.ID != nil:
		w.write(line(`"id":%s,"result":{"roots":[{"uri":"file:///narrow"}]}`, m.ID))
	default:
		w.told, w.notes = append(w.told, m.Method), append(w.notes, m)
	}
}

// exit ends the server.
func (w *world) exit(status int) {
	close(w.process.in)
	if w.puppet != nil {
		w.puppet.End(status)
	}
	w.puppet, w.process = nil, nil
}

// pass lets time pass.
func (w *world) pass(d time.Duration) {
	for end := time.Now().Add(d); time.Now().Before(end); w.settle() {
		time.Sleep(max(tick, d/100))
		if w.puppet != nil {
			w.puppet.StopIfIdle()
		}
	}
}

func (w *world) write(line string) {
	if w.stage == nil {
		w.process.in <- line
	} else {
		w.stage.Type(line)
	}
}

// send writes a request, given the members of its params, and returns its id.
func (w *world) send(method string, members ...string) string {
	w.ids++
	if w.meta != "" {
		members = append(members, w.meta)
	}
	w.write(line(`"id":%d,"method":%q,"params":{%s}`, w.ids, method, strings.Join(members, ",")))
	return fmt.Sprint(w.ids)
}

func (w *world) notify(method, params string) {
	w.write(line(`"method":%q,"params":%s`, method, params))
	w.settle()
}

// reply waits for one, and returns its result or its error.
func (w *world) reply(id string) string {
	w.t.Helper()
	w.settle()
	for end := time.Now().Add(time.Minute); w.replies[id].ID == nil; w.pass(tick) {
		require.True(w.t, time.Now().Before(end), "request %s has no reply", id)
	}
	return string(w.replies[id].Result) + string(w.replies[id].Error)
}

func (w *world) ask(method string, members ...string) string {
	w.t.Helper()
	return w.reply(w.send(method, members...))
}

func (w *world) call(tool string) string {
	w.t.Helper()
	return w.ask("tools/call", fmt.Sprintf(`"name":%q`, tool))
}

// greetAs shakes hands.
func (w *world) greetAs(revision, name, capabilities string) string {
	w.t.Helper()
	result := w.ask("initialize", fmt.Sprintf(`"protocolVersion":%q,"clientInfo":{"name":%q,"version":"1"},"capabilities":%s`, revision, name, capabilities))
	w.notify("notifications/initialized", "{}")
	return result
}

// open shakes hands, and returns the tools.
func (w *world) open() string {
	w.t.Helper()
	w.greetAs("2025-11-25", "editor", "{}")
	return w.ask("tools/list")
}

func modern(revision, name, capabilities string) string {
	const prefix = "io.modelcontextprotocol/"
	return fmt.Sprintf(`"_meta":{"%sprotocolVersion":%q,"%[1]sclientInfo":{"name":%[3]q,"version":"1"},"%[1]sclientCapabilities":%[4]s}`, prefix, revision, name, capabilities)
}

func runBare(t *testing.T, run program, script func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{t: t, process: startProcess(run), replies: map[string]message{}}
		defer w.exit(0)
		script(w)
	})
}

func runSession(t *testing.T, c config, run program, script func(*world)) {
	play(t, c, func(t *testing.T, s *Stage) {
		w := &world{t: t, stage: s, program: run, replies: map[string]message{}}
		defer func() {
			_ = s.Stdin.Close()
			synctest.Wait()
			if w.puppet != nil {
				w.puppet.BeginStop(Stop{Cause: events.CauseClientClosed})
				w.exit(0)
			}
		}()
		w.settle()
		script(w)
		for id := range w.replies {
			require.True(t, len(id) < 6, "the client got the reply to %s, which it did not send", id)
		}
	})
}

// site is a state directory with one server's catalogue.
type site struct {
	t   *testing.T
	dir string
	// config is what each session begins with.
	config config
	args   []string
}

func newSite(t *testing.T) *site {
	t.Parallel()
	s := &site{t: t, dir: t.TempDir()}
	require.NoError(t, os.WriteFile(filepath.Join(s.dir, statedir.KeyFile), []byte("key"), 0o600))
	return s
}

// session plays one as "run --lazy" sets it up, and returns why it started at once, if it did.
func (s *site) session(run program, script func(*world)) (why string) {
	known, err := catalogue.Open(s.dir, catalogue.Server{Name: "server", Command: os.Args[0], Args: s.args})
	require.NoError(s.t, err)
	c := s.config
	synctest.Test(s.t, func(*testing.T) { c.why, _ = known.MustStart() }) // on the clock that wrote the entries
	c.Lazy, c.dormant = true, c.why == ""
	c.catalogue = known
	runSession(s.t, c, run, script)
	return c.why
}

// learn plays a first session, with no call.
func (s *site) learn(run program) { s.session(run, func(w *world) { w.open(); w.pass(time.Second) }) }

// script is a server's answers by method: the member of a reply, or "" for none. It does not
// know other methods. Then has what it does after it has got a method.
type script struct {
	answers map[string]string
	then    map[string]func(say func(members string), answers map[string]string)
}

const (
	unknown   = `{"code":-32601,"message":"no such method"}`
	greetings = `{"capabilities":{"tools":{"listChanged":true},"logging":{}},"instructions":"use <these> tools"}`
	read      = `{"name":"read","inputSchema":{"type":"object"},"annotations":{"readOnlyHint":true}}`
	write     = `{"name":"write","inputSchema":{"type":"object"}}`
	// emptyCursor stands for that cursor after a method in a script.
	emptyCursor = " with an empty cursor"
	ran         = `{"content":[]}`
	changed     = "notifications/tools/list_changed"
)

func tools(all ...string) string { return `{"tools":[` + strings.Join(all, ",") + `],"ttlMs":0}` }

// scripted returns a script with two tools, and with pairs of a method and a result.
func scripted(results ...string) script {
	s := script{map[string]string{}, map[string]func(func(string), map[string]string){}}
	usual := []string{"initialize", greetings, "tools/list", tools(read, write), "tools/call", ran, "ping", "{}", "logging/setLevel", "{}"}
	for pair := range slices.Chunk(append(usual, results...), 2) {
		s.answers[pair[0]] = `"result":` + pair[1]
	}
	return s
}

func (s script) run(in io.ReadCloser, out io.WriteCloser) {
	answers := maps.Clone(s.answers)
	say := func(members string) { _, _ = io.WriteString(out, line("%s", members)) }
	for lines := bufio.NewReader(in); ; {
		text, err := lines.ReadString('\n')
		if err != nil {
			return
		}
		m := parse(text)
		var params struct{ Cursor string }
		_ = json.Unmarshal(m.Params, &params)
		if _, paged := answers[m.Method+emptyCursor]; paged && strings.Contains(text, `"cursor":""`) {
			params.Cursor = emptyCursor
		}
		if answer, known := answers[m.Method+params.Cursor]; m.ID != nil && m.Method != "" && (answer != "" || !known) {
			say(`"id":` + string(m.ID) + "," + cmp.Or(answer, `"error":`+unknown))
		}
		if then := s.then[m.Method]; then != nil {
			then(say, answers)
		}
	}
}
