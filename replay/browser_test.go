//go:build unix

package replay

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// browser drives one tab of a headless Chromium through its DevTools pipe.
type browser struct {
	t       testing.TB
	in, out *os.File
	replies *bufio.Reader
	calls   int
	session string
	// requests and complaints are the URLs that pages asked for, and their errors and warnings.
	requests, complaints []string
	loads                int
}

type params map[string]any

func findChromium(t testing.TB) string {
	for _, name := range []string{os.Getenv("MCPLC_TEST_CHROMIUM"), "chromium", "chromium-browser", "google-chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	t.Skip("no Chromium on PATH or in MCPLC_TEST_CHROMIUM")
	return ""
}

func newBrowser(t testing.TB) *browser {
	path := findChromium(t)
	profile, err := os.MkdirTemp("", "mcplc-chromium") // not t.TempDir: its helpers may still write there as it exits
	require.NoError(t, err)
	args := strings.Fields(`--headless --remote-debugging-pipe --disable-gpu --disable-quic --no-first-run --disable-sync
		--disable-background-networking --disable-component-update --disable-dev-shm-usage`)
	args = append(args, "--user-data-dir="+profile, "--host-resolver-rules=MAP * ~NOTFOUND")
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox")
	}
	commands, in, err := os.Pipe()
	require.NoError(t, err)
	out, replies, err := os.Pipe()
	require.NoError(t, err)
	cmd := exec.Command(path, append(args, "about:blank")...)
	cmd.ExtraFiles = []*os.File{commands, replies}
	require.NoError(t, cmd.Start())
	commands.Close()
	replies.Close()
	t.Cleanup(func() {
		in.Close() // which ends it
		limit := time.AfterFunc(30*time.Second, func() { _ = cmd.Process.Kill() })
		_ = cmd.Wait()
		limit.Stop()
		out.Close()
		os.RemoveAll(profile)
	})

	b := &browser{t: t, in: in, out: out, replies: bufio.NewReader(out)}
	require.NoError(t, out.SetReadDeadline(time.Now().Add(2*time.Minute)))
	_, _ = in.WriteString(`{"id":-1,"method":"Browser.getVersion"}` + "\x00")
	if _, err := b.replies.Peek(1); err != nil {
		t.Skipf("%s does not start here: %v", path, err)
	}
	var tab struct{ TargetID, SessionID string }
	require.NoError(t, json.Unmarshal(b.call("Target.createTarget", params{"url": "about:blank"}), &tab))
	require.NoError(t, json.Unmarshal(b.call("Target.attachToTarget", params{"targetId": tab.TargetID, "flatten": true}), &tab))
	b.session = tab.SessionID
	for _, domain := range []string{"Page", "Runtime", "Network", "Log"} {
		b.call(domain+".enable", params{})
	}
	b.resize(1400, 900)
	return b
}

type message struct {
	ID                    int
	Method                string
	Params, Result, Error json.RawMessage
}

func (b *browser) receive() (m message) {
	b.t.Helper()
	require.NoError(b.t, b.out.SetReadDeadline(time.Now().Add(2*time.Minute)))
	raw, err := b.replies.ReadBytes(0)
	require.NoError(b.t, err)
	require.NoError(b.t, json.Unmarshal(raw[:len(raw)-1], &m))
	switch m.Method {
	case "Page.loadEventFired":
		b.loads++
	case "Runtime.exceptionThrown", "Log.entryAdded":
		b.complaints = append(b.complaints, string(m.Params))
	case "Network.requestWillBeSent":
		var sent struct{ Request struct{ URL string } }
		require.NoError(b.t, json.Unmarshal(m.Params, &sent))
		b.requests = append(b.requests, sent.Request.URL)
	}
	return m
}

func (b *browser) call(method string, with params) json.RawMessage {
	b.t.Helper()
	b.calls++
	request := params{"id": b.calls, "method": method, "params": with}
	if b.session != "" {
		request["sessionId"] = b.session
	}
	raw, err := json.Marshal(request)
	require.NoError(b.t, err)
	_, err = b.in.Write(append(raw, 0))
	require.NoError(b.t, err)
	for {
		if m := b.receive(); m.ID == b.calls {
			require.Empty(b.t, string(m.Error), method)
			return m.Result
		}
	}
}

func (b *browser) open(file string) {
	b.t.Helper()
	b.evaluate("0") // so that an earlier page's load is not taken for this one's
	b.loads = 0
	for b.call("Page.navigate", params{"url": "file://" + file}); b.loads == 0; {
		b.receive()
	}
}

// reload loads the page again, with the address that it has.
func (b *browser) reload() {
	b.loads = 0
	for b.call("Page.reload", params{}); b.loads == 0; {
		b.receive()
	}
}

// until waits for an expression to hold.
func (b *browser) until(condition string) {
	b.t.Helper()
	b.evaluate("new Promise(function check(done) { " + condition + " ? done() : setTimeout(check, 10, done) })")
}

func (b *browser) resize(width, height int) {
	b.call("Emulation.setDeviceMetricsOverride", params{"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false})
}

func (b *browser) prefer(scheme string) {
	b.call("Emulation.setEmulatedMedia", params{"features": []params{{"name": "prefers-color-scheme", "value": scheme}}})
}

// evaluate returns the value of an expression once the page has drawn what was pending.
func (b *browser) evaluate(expression string) json.RawMessage {
	b.t.Helper()
	var reply struct {
		Result           struct{ Value json.RawMessage }
		ExceptionDetails json.RawMessage
	}
	require.NoError(b.t, json.Unmarshal(b.call("Runtime.evaluate", params{
		"expression":   "new Promise((go) => requestAnimationFrame(() => requestAnimationFrame(go))).then(() => " + expression + ")",
		"awaitPromise": true, "returnByValue": true,
	}), &reply))
	require.Empty(b.t, string(reply.ExceptionDetails), expression)
	return reply.Result.Value
}

func value[T any](b *browser, expression string) (v T) {
	b.t.Helper()
	require.NoError(b.t, json.Unmarshal(b.evaluate(expression), &v), expression)
	return v
}

// text returns what a person can read in the element with an id.
func (b *browser) text(id string) string { return value[string](b, `$("`+id+`").innerText`) }

type point struct{ X, Y float64 }

func (b *browser) mouse(action string, at point, buttons int) {
	b.call("Input.dispatchMouseEvent", params{"type": action, "x": at.X, "y": at.Y, "button": "left", "buttons": buttons, "clickCount": 1})
}

func (b *browser) drag(from, to point) {
	b.mouse("mousePressed", from, 1)
	b.mouse("mouseMoved", to, 1)
	b.mouse("mouseReleased", to, 0)
}

func (b *browser) click(at point) { b.drag(at, at) }

func (b *browser) tap(at point) {
	b.call("Input.dispatchTouchEvent", params{"type": "touchStart", "touchPoints": []params{{"x": at.X, "y": at.Y}}})
	b.call("Input.dispatchTouchEvent", params{"type": "touchEnd", "touchPoints": []params{}})
}

// filter replaces the filter's text, as by typing.
func (b *browser) filter(text string) {
	if !value[bool](b, `document.activeElement === $("filter")`) {
		b.press("/")
	}
	b.evaluate(`$("filter").select()`)
	b.call("Input.insertText", params{"text": text})
}

// clickText clicks the button with a text, in the element with an id.
func (b *browser) clickText(id, text string) {
	b.t.Helper()
	b.click(value[point](b, fmt.Sprintf(`{
		const button = [...$(%q).querySelectorAll("button")].find((b) => b.textContent === %q);
		button.scrollIntoView({block: "nearest"});
		const box = button.getBoundingClientRect();
		return {x: box.x + 4, y: box.y + box.height / 2};
	}`, id, text)))
}

// centre returns the middle of the element with an id.
func (b *browser) centre(id string) point {
	return value[point](b, `(r => ({x: r.x + r.width / 2, y: r.y + r.height / 2}))($("`+id+`").getBoundingClientRect())`)
}

func (b *browser) press(keys ...string) {
	for _, key := range keys {
		b.call("Input.dispatchKeyEvent", params{"type": "keyDown", "key": key})
		b.call("Input.dispatchKeyEvent", params{"type": "keyUp", "key": key})
	}
}
