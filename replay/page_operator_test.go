//go:build unix

package replay

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/logtest"
	"github.com/mcplc/mcplc/store"
)

type pageTest struct {
	name string
	run  func(*testing.T, *browser)
}

// operatorTests are what somebody does with the page. They share the browser of TestPageInChromium.
var operatorTests = []pageTest{
	{"the address brings back the view", testAddress},
	{"the filter finds errors and shows a match", testFilter},
	{"a server's name shows that server and its gateway", testOneServer},
	{"an empty time and a damaged log say so", testAbsences},
	{"copies at once get rows or a note", testCopies},
	{"a tap on a phone shows the details", testTap},
	{"keys work from the start", testKeys},
	{"right-to-left stderr reads in its order", testRightToLeft},
	{"a pattern agrees with its link", testChangingCommand},
	{"stops are drawn and counted by their cause", testStops},
	{"dormant time is drawn", testDormant},
}

func (in *instance) crashWith(stderr string) {
	code := 1
	in.after(time.Second).emit(events.Event{Kind: events.Exited, ExitCode: &code, Stderr: stderr}).reap().after(time.Second)
}

// view returns all that an address stands for, once the address has caught up.
func (b *browser) view() string {
	b.until("String(address()) === String(visited.fields)")
	return fmt.Sprint(b.text("details"), b.text("count"), b.text("only"),
		value[string](b, `[Math.round(state.from), Math.round(state.to), $("filter").value, $("trouble").checked].join()`))
}

func (b *browser) lanes() []string { return value[[]string](b, "state.lanes.map((lane) => lane.name)") }

func testAddress(t *testing.T, b *browser) {
	b.show(incident(), time.UTC)
	views := []string{b.view()}
	for _, step := range []func(){
		func() { b.click(b.spot("search", "it.ready")) },
		func() { b.press("+"); b.view(); b.press("+") }, // one step back
		func() { b.clickText("servers", "db") },
		func() { b.click(b.centre("trouble")); b.filter("refused & more #1"); b.filter("connection refused") },
	} {
		step()
		require.NotContains(t, views, b.view())
		views = append(views, b.view())
	}
	link, last := strings.TrimPrefix(value[string](b, "location.href"), "file://"), views[len(views)-1]
	b.reload()
	assert.Equal(t, last, b.view())

	for _, want := range []string{views[3], views[2], views[1], views[0]} {
		for back := 0; b.view() != want; back++ { // a slow machine makes more steps of the typing
			require.Less(t, back, 3, "never came back to\n%s", want)
			b.evaluate(`new Promise((done) => { addEventListener("popstate", done, {once: true}); history.back() }).then(() => 0)`)
		}
	}
	b.show(newScript(""), time.UTC)
	b.open(link)
	assert.Equal(t, last, b.view())

	b.evaluate(`location.hash = "id=gone&from=x&to=Infinity&server=none"`)
	b.until(`$("details").innerText.includes("Not on this page")`)
	assert.Equal(t, value[float64](b, "whole.to - whole.from"), b.span())
}

func troubles() *script {
	s := newScript("")
	s.spawn("db").crashWith("\x1b[1;31mFATAL\x1b[0m: no such table\n" + strings.Repeat("    at query (/srv/node_modules/pg/lib/client.js:10:2)\n", 60))
	s.request("mongodb").emit(events.Event{Kind: events.SpawnFailed, Reason: "exec: permission denied"}).after(time.Second)
	s.spawn("work::db").after(time.Second).die("SIGSEGV").reap()
	s.spawn("files").crashWith("disk (full)")
	return s
}

func testFilter(t *testing.T, b *browser) {
	b.show(troubles(), time.UTC)
	for text, headline := range map[string]string{"fatal:": "db crashed", "sigsegv": "work/db crashed", "permission denied": "mongodb could not start", "(full": "files crashed"} {
		b.filter(text)
		assert.Equal(t, "1 of 4 instances", b.text("count"), text)
		assert.Regexp(t, "(?m)^"+headline, b.text("details"), text)
		b.press("Enter", "Enter")
		assert.Equal(t, text, value[string](b, `$("filter").value`), "Enter keeps the filter")
		assert.Contains(t, text, strings.ToLower(value[string](b, `document.querySelector("#details mark").textContent`)))
	}
	b.filter("FATAL")
	details := b.text("details")
	assert.Contains(t, details, "FATAL: no such table")
	assert.Equal(t, 60, strings.Count(details, "at query"))
	assert.NotContains(t, details, "x1b")
	assert.Contains(t, details, "only the last 4 KiB")
}

func testOneServer(t *testing.T, b *browser) {
	b.show(troubles(), time.UTC)
	all := b.lanes()
	name := b.spot("db", "it.start")
	name.X = value[float64](b, `$("timeline").getBoundingClientRect().x + 20`)
	for _, click := range []func(){func() { b.click(name) }, func() { b.clickText("servers", "db") }} {
		click()
		assert.Equal(t, []string{"owners", "db"}, b.lanes())
		assert.Contains(t, b.text("details"), "FATAL")
		b.click(b.centre("only"))
		assert.Equal(t, all, b.lanes())
	}

	s, scope := incident(), "work"
	s.startRun("")
	s.spawn("other")
	for _, q := range []Query{{Subject: "db"}, {Subject: "files", Scope: &scope}} {
		b.ask(s, q)
		assert.Equal(t, "owners", b.lanes()[0])
		assert.Equal(t, []int{1, 2}, value[[]int](b, "[items.filter(isRun).length, state.lanes.length]"))
	}
}

func testAbsences(t *testing.T, b *browser) {
	b.ask(troubles(), Query{Since: epoch.Add(time.Hour), Zone: time.UTC})
	for _, id := range []string{"period", "details"} {
		assert.Contains(t, b.text(id), "No server ran since 2026-03-01 04:00:00 UTC")
	}

	s := newScript("")
	s.spawn("files").stop(events.CauseIdle).exit(0).reap()
	s.spawn("db").emit(events.Event{Kind: events.Exited, Signal: "SIGSEGV"}).reap()
	dir := t.TempDir()
	logtest.Write(t, dir, s.events...)
	file := filepath.Join(dir, "events.db")
	content, err := os.ReadFile(file)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(file, bytes.ReplaceAll(content, []byte("SIGSEGV"), []byte("garbage")), 0o600))
	x, err := Explain(t.Context(), dir, Query{})
	require.ErrorIs(t, err, store.ErrDamaged)
	b.draw(x)
	assert.Contains(t, b.text("details"), "The log is damaged")
	assert.NotContains(t, b.text("details"), "No trouble")

	s = newScript("")
	s.emit(events.Event{Kind: events.LogDamaged, Lost: 7})
	b.show(s, time.UTC)
	assert.Contains(t, b.text("period"), "The log is damaged")
}

func copies() *script {
	s := newScript("")
	for server, n := range map[string]int{"files": 11, "swarm": 20, "db": 1} {
		for range n {
			s.spawn(server).ready()
		}
	}
	return s
}

func testCopies(t *testing.T, b *browser) {
	b.show(copies(), time.UTC)
	rows := func(lane string) int {
		return value[int](b, fmt.Sprintf(`new Set(state.lanes.find((lane) => lane.name === %q).items.map((it) => rowY(it.lane, it.row))).size`, lane))
	}
	assert.Equal(t, 11, rows("files"))
	assert.Equal(t, "swarm has more at once than its 16 rows, so 4 of its bars lie over others. Click its name for more rows.", b.text("crowded"))
	b.clickText("servers", "swarm")
	assert.Equal(t, 20, rows("swarm"))
	assert.Empty(t, b.text("crowded"))
}

func testTap(t *testing.T, b *browser) {
	b.resize(390, 700)
	defer b.resize(1400, 900)
	b.show(incident(), time.UTC)
	const inSight = `(box => box.top >= 0 && box.bottom <= innerHeight)($("details").querySelector("h2").getBoundingClientRect())`
	require.False(t, value[bool](b, inSight))
	b.tap(b.spot("db", "it.end"))
	b.until(inSight)
	assert.Contains(t, b.text("details"), "db crashed")
	assert.LessOrEqual(t, value[int](b, "document.documentElement.scrollWidth"), 390)
}

func testKeys(t *testing.T, b *browser) {
	b.show(incident(), time.UTC)
	whole := b.span()
	b.press("ArrowDown")
	assert.Contains(t, b.text("details"), "db crashed")
	b.press("Enter")
	assert.Less(t, b.span(), whole/2)
	b.click(b.centre("all")) // which has the focus then
	b.press("ArrowUp")
	assert.Contains(t, b.text("details"), "gateway died")
}

func testRightToLeft(t *testing.T, b *browser) {
	const line = "שגיאה: config.json לא נמצא!"
	s := newScript("")
	s.spawn("db").crashWith("Error: one two\n" + line)
	b.show(s, time.UTC)
	lefts := func(words ...string) (all []float64) {
		for _, word := range words {
			all = append(all, value[float64](b, fmt.Sprintf(`{
				const text = document.querySelector("#details pre").firstChild, at = text.data.indexOf(%q), range = new Range();
				range.setStart(text, at);
				range.setEnd(text, at + 1);
				return range.getBoundingClientRect().x;
			}`, word)))
		}
		return all
	}
	assert.IsIncreasing(t, lefts("Error", "one", "two"))
	assert.IsDecreasing(t, lefts("שגיאה", "config", "לא", "נמצא", "!"))
}

func testChangingCommand(t *testing.T, b *browser) {
	s := newScript("")
	for i := range 6 {
		in := s.request("db")
		s.events[len(s.events)-1].Fingerprint = events.Fingerprint(fmt.Sprint(i))
		in.after(time.Second).exit(1).cool(1).reap().after(2 * time.Second)
	}
	b.show(s, time.UTC)
	assert.Contains(t, b.text("patterns"), "6 failures within 16s, with a command or environment that changed between them")
	assert.NotContains(t, b.text("patterns"), "in a row")
	b.clickText("patterns", "db is in a crash loop")
	assert.Contains(t, b.text("details"), "1st failure in a row with this command")
}

func stops() *script {
	s := newScript("")
	for _, cause := range []events.Cause{"hung", "hung", "memory", "evicted", events.CauseLifetime, "restart", events.CauseIdle} {
		s.spawn(string(cause)).ready().after(5 * time.Second).stop(cause).after(grace).exit(0).reap().after(time.Second)
	}
	return s
}

func testStops(t *testing.T, b *browser) {
	b.show(stops(), time.UTC)
	for _, stop := range []struct{ cause, colour, count, legend string }{
		{"hung", "bad", "2 hung", "hung or not ready"},
		{"memory", "bad", "1 over the memory limit", "over the memory limit"},
		{"evicted", "card", "1 evicted", "stopped at a limit"},
		{"lifetime", "card", "1 at the maximum lifetime", "stopped at a limit"},
		{"restart", "accent", "1 restarted", "restart"},
	} {
		b.press("Escape")
		at := b.spot(stop.cause, "it.end")
		inside := point{at.X + 1, at.Y}
		if stop.cause == "hung" { // an hourglass
			inside.Y -= 5
		}
		assert.True(t, b.shows(stop.colour, inside), stop.cause)
		assert.Contains(t, b.text("servers"), stop.cause+"\n"+stop.count)
		assert.Contains(t, b.text("legend"), stop.legend)
		b.click(at)
		assert.Contains(t, b.text("details"), ": "+stop.count[2:])
	}
}

func sleepers() *script {
	s := newScript("")
	s.sleep("unused", events.CauseUnused, "")
	s.sleep("stopped", events.CauseUnused, "").after(time.Minute).stop(events.CauseRequested)
	files := s.sleep("files", events.CauseUnused, "").after(time.Minute)
	files.emit(events.Event{Kind: events.SpawnRequested}).ready().after(time.Minute).stop(events.CauseIdle)
	s.sleep("files", events.CauseIdle, files.id)
	files.after(grace).exit(0).reap().after(time.Minute)
	s.emit(events.Event{Kind: events.RunEnded})
	return s
}

func testDormant(t *testing.T, b *browser) {
	b.show(sleepers(), time.UTC)
	assert.Equal(t, []string{"owners", "files", "unused", "stopped"}, b.lanes())
	assert.Equal(t, "1 instance", b.text("count"))
	assert.Equal(t, 1, value[int](b, "state.lanes[1].rows.length"))

	at := b.spot("unused", "it.start + 30000")
	assert.False(t, b.shows("running", point{at.X, at.Y - 3}))
	assert.True(t, slices.ContainsFunc([]float64{0, 1, 2, 3, 4}, func(dx float64) bool { return b.shows("start", point{at.X + dx, at.Y}) }))
	b.click(at)
	assert.Regexp(t, `(?s)unused was dormant for 4m2s.*first use.*closed without starting it`, b.text("details"))
	b.press("ArrowDown")
	assert.Regexp(t, `(?s)stopped was dormant for 1m .*stopped for good`, b.text("details"))
	b.click(b.spot("files", "it.start + 30000"))
	assert.Regexp(t, `(?s)files was dormant for 1m .*Then it was started`, b.text("details"))
	b.press("ArrowRight", "ArrowRight")
	assert.Contains(t, b.text("details"), "sleeps until the next request")

	b.ask(sleepers(), Query{Since: epoch.Add(4 * time.Minute)})
	assert.Equal(t, []string{"owners", "unused", "files"}, b.lanes())
}
