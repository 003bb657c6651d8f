//go:build unix

package replay

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/stderrlog"
	"github.com/mcplc/mcplc/internal/usage"
)

// usageTests are the questions of somebody on call. They share the browser of TestPageInChromium.
var usageTests = []pageTest{
	{"memory and calls are drawn along a bar", testUsageDrawn},
	{"the call before a crash is the red one", testLastCallFails},
	{"the table sorts by memory and by use", testSorting},
	{"the filter sees above a long trace, or says that it did not", testLongTrace},
	{"the filter knows the page's own words", testOwnWords},
	{"a hang has its mark where it began", testHangMark},
	{"a live server runs until the page was written", testLive},
	{"a short id opens its instance", testShortID},
	{"a phone is shown what was asked for", testPhone},
	{"hostile tools stay text", testHostileTools},
}

func (b *browser) showDir(dir string, q Query) {
	q.Zone = time.UTC
	x, err := Explain(b.t.Context(), dir, q)
	require.NoError(b.t, err)
	b.draw(x)
}

func testUsageDrawn(t *testing.T, b *browser) {
	const woken = "items.find((it) => it.tools?.length === 2)" // github's first item is a dormancy
	b.show(workday(), time.UTC)
	b.press("Escape")
	assert.True(t, b.shows("calls", b.spot("github", woken+".bursts[1][0]")))
	assert.True(t, b.shows("bad", b.spot("github", woken+".bursts[2][0]")))
	assert.True(t, b.shows("running", b.spot("unused", "it.start + 60000")))
	above := func(at string) bool {
		spot := b.spot("browser", at)
		return value[bool](b, fmt.Sprintf(`{
			const box = $("timeline").getBoundingClientRect(), g = new OffscreenCanvas(1, 1).getContext("2d");
			g.drawImage($("timeline"), Math.ceil(box.x - %f), Math.ceil(box.y - %f));
			return g.getImageData(0, 0, 1, 1).data[3] > 0;
		}`, spot.X, spot.Y-17))
	}
	assert.False(t, above("it.start + 7000"), "its memory was small")
	assert.True(t, above("it.end - 7000"), "and had grown")
	waiting := b.spot("github", woken+".asked + 2500")
	assert.True(t, b.shows("accent", point{waiting.X, waiting.Y + 8}))
	assert.Regexp(t, "(?s)first call waits.*memory.*calls.*failed calls", b.text("legend"))

	at := b.spot("github", woken+".bursts[2][0]")
	b.call("Input.dispatchMouseEvent", params{"type": "mouseMoved", "x": at.X, "y": at.Y})
	assert.Contains(t, b.text("tip"), "(here: 60 MiB, 3 calls, 3 failed)")
	b.click(at)
	assert.Regexp(t, `(?s)ready after 300ms.*waited 5s for the first call, 4.8s of that for the wake.*search\s+12\s+3\s`, b.text("details"))
}

func testLastCallFails(t *testing.T, b *browser) {
	s := newScript("")
	in := s.spawn("db").greet("", mib).after(time.Minute)
	in.count(7, "query", 10*time.Second, usage.OK)
	in.calls(1, "query", time.Second, usage.Unanswered).after(time.Minute).end(1)
	b.show(s, time.UTC)
	assert.True(t, b.shows("calls", b.spot("db", "it.bursts[0][0]")))
	assert.True(t, b.shows("bad", b.spot("db", "it.bursts[0][1]")))
}

func testSorting(t *testing.T, b *browser) {
	b.show(workday(), time.UTC)
	for column, want := range map[string][]string{"Calls": {"github", "browser", "unused"}, "Peak memory": {"browser", "unused", "github"}} {
		b.clickText("servers", column)
		assert.Equal(t, want, value[[]string](b, `[...$("servers").querySelectorAll("tbody button")].map((b) => b.textContent)`))
		assert.Equal(t, want, b.lanes()[1:])
	}
	assert.Contains(t, b.text("servers"), "900 MiB")
}

func testLongTrace(t *testing.T, b *browser) {
	trace := "FATAL: pool exhausted\n" + strings.Repeat("\tat org.springframework.aop.framework.ReflectiveMethodInvocation.proceed(ReflectiveMethodInvocation.java:186)\n", 60)
	s := newScript("")
	db := s.spawn("db")
	db.crashWith(trace[len(trace)-4096:])
	dir := s.write(t)
	b.showDir(dir, Query{})
	assert.False(t, value[bool](b, `$("cut").checkVisibility()`))
	b.filter("FATAL")
	assert.Equal(t, "0 of 1 instance", b.text("count"))
	assert.True(t, value[bool](b, `$("cut").checkVisibility()`))
	assert.Contains(t, b.text("cut"), "only the end of the stderr of 1 instance")

	db.stderr(t, dir, trace)
	b.showDir(dir, Query{})
	b.filter("FATAL")
	assert.Contains(t, b.text("details"), "FATAL: pool exhausted")
	assert.NotContains(t, b.text("details"), "earlier lines may be missing")
}

func testOwnWords(t *testing.T, b *browser) {
	b.show(incident(), time.UTC)
	for word, want := range map[string]string{"orphan": "2 of 6", "orphaned": "2 of 6", "cooldown": "3 of 6", "stdin": "1 of 6"} {
		b.filter(word)
		assert.Equal(t, want+" instances", b.text("count"), word)
	}
	b.show(workday(), time.UTC)
	b.filter("first call waits")
	assert.Equal(t, "2 of 3 instances", b.text("count"))
}

func testHangMark(t *testing.T, b *browser) {
	s := newScript("")
	in := s.spawn("db").ready().after(time.Minute)
	call := events.Request{Method: "tools/call", Tool: "query", Since: s.now}
	in.after(30 * time.Second).emit(events.Event{Kind: events.CallsOverdue, Requests: []events.Request{call}})
	b.show(s, time.UTC)
	b.press("Escape")
	began := b.spot("db", fmt.Sprint(call.Since.UnixMilli()))
	assert.True(t, b.shows("bad", point{began.X + 1, began.Y - 5}))
	assert.False(t, b.shows("bad", b.spot("db", "it.start")))
	assert.Contains(t, b.text("legend"), "hung")
}

func testLive(t *testing.T, b *browser) {
	s := newScript("")
	s.spawn("files").ready()
	s.sleep("lazy", events.CauseUnused, "")
	dir := s.write(t)
	s.live(t, dir)
	since := time.Now().Add(-10 * time.Second)
	b.showDir(dir, Query{Since: since})
	assert.GreaterOrEqual(t, value[float64](b, "whole.last - whole.first"), 10_000.0)
	assert.EqualValues(t, since.UnixMilli(), value[float64](b, "whole.first"))
	for _, server := range []string{"files", "lazy"} {
		b.click(b.spot(server, "it.last - 1000"))
		assert.Regexp(t, `\A(running|dormant)\n`, b.text("details"))
		assert.NotContains(t, b.text("details")+b.text("legend"), "on record")
	}
}

func testShortID(t *testing.T, b *browser) {
	s := newScript("")
	files := s.sleep("files", events.CauseUnused, "").after(time.Minute)
	files.emit(events.Event{Kind: events.SpawnRequested}).ready().stop(events.CauseIdle).exit(0).reap()
	s.spawn("db").crashWith("")
	b.show(s, time.UTC)
	for _, hash := range []string{"id=" + string(files.id[:8]), strings.ToUpper(string(files.id[:8]))} {
		b.press("Escape")
		b.view()
		b.evaluate(fmt.Sprintf("location.hash = %q", hash))
		b.until(`!$("details").innerText.includes("Nothing selected")`)
		assert.Contains(t, b.text("details"), "files was stopped", hash)
	}
}

func testPhone(t *testing.T, b *browser) {
	b.resize(390, 700)
	defer b.resize(1400, 900)
	const inSight = `(box => box.top >= 0 && box.bottom <= innerHeight)($("details").querySelector("h2").getBoundingClientRect())`
	b.show(incident(), time.UTC)
	require.False(t, value[bool](b, inSight))
	b.tap(b.centre("later"))
	b.until(inSight)
	b.clickText("patterns", "db is in a crash loop")
	assert.True(t, value[bool](b, inSight))

	b.filter("search")
	b.press("Enter", "Enter")
	require.False(t, value[bool](b, `items.some((it) => it.server === "db" && inView(it) && it.cooled < items.find((it) => it.server === "search").start - 2000)`))
	b.filter("connection refused")
	assert.Equal(t, 3, value[int](b, "state.matches.filter(inView).length"))
	assert.LessOrEqual(t, value[int](b, "document.documentElement.scrollWidth"), 390)
}

func testHostileTools(t *testing.T, b *browser) {
	s := newScript("")
	in := s.spawn("db").ready()
	in.calls(1, "</script><img src=x onerror=pwned=1>\x1b[2J"+strings.Repeat("n", 5000), time.Second, usage.ToolError)
	for i := range 500 {
		in.calls(1, fmt.Sprint("tool", i), time.Second, usage.OK)
	}
	in.crashWith("")
	b.show(s, time.UTC)
	assert.Contains(t, b.text("details"), `</script><img src=x onerror=pwned=1>\x1b[2J`)
	assert.True(t, value[bool](b, `!window.pwned && !document.querySelector("img")`))
	assert.Less(t, len(b.text("details")), 3000)
	assert.Equal(t, 1, value[int](b, `items.find((it) => it.tools).tools.filter(([name]) => name === "(other)").length`))
	assert.Less(t, value[int](b, `$("items").textContent.length`), 8000)
	b.filter("tool150")
	assert.Len(t, value[[]string](b, "state.matches.map((it) => it.id)"), 1, "a tool that the table has no room for")
}

func (in *instance) stderr(t *testing.T, dir, text string) {
	t.Helper()
	w := in.files(stderrlog.In(dir))
	w.Add([]byte(text))
	w.Close(time.Minute)
}
