//go:build unix

package replay

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
)

func (b *browser) show(s *script, zone *time.Location) { b.ask(s, Query{Zone: zone}) }

func (b *browser) ask(s *script, q Query) {
	x, err := Explain(context.Background(), s.write(b.t), q)
	require.NoError(b.t, err)
	b.draw(x)
}

func (b *browser) draw(x *Explanation) {
	file, err := os.Create(filepath.Join(b.t.TempDir(), "page.html"))
	require.NoError(b.t, err)
	require.NoError(b.t, x.WriteHTML(context.Background(), file))
	require.NoError(b.t, file.Close())
	b.open(file.Name())
}

// spot returns where on the screen a server's first instance is at a time, which is an expression of it.
func (b *browser) spot(server, at string) point {
	return value[point](b, fmt.Sprintf(`{
		const it = items.find((it) => it.server === %q), box = $("timeline").getBoundingClientRect();
		return {x: box.x + xOf(%s), y: box.y + rowY(it.lane, it.row)};
	}`, server, at))
}

// shows reports whether the timeline has one of the theme's colours at a point of the screen.
func (b *browser) shows(colour string, at point) bool {
	return value[bool](b, fmt.Sprintf(`{
		const box = $("timeline").getBoundingClientRect(), g = new OffscreenCanvas(1, 1).getContext("2d");
		g.drawImage($("timeline"), Math.ceil(box.x - %f), Math.ceil(box.y - %f));
		return "#" + [...g.getImageData(0, 0, 1, 1).data.slice(0, 3)].map((c) => c.toString(16).padStart(2, 0)).join("") === colours[%q];
	}`, at.X, at.Y, colour))
}

func (b *browser) span() float64 { return value[float64](b, "state.to - state.from") }

func TestPageInChromium(t *testing.T) {
	b := newBrowser(t)
	run := func(name string, test func(*testing.T)) {
		t.Run(name, func(t *testing.T) {
			b.t, b.requests, b.complaints = t, nil, nil
			test(t)
			assert.Empty(t, b.complaints)
			assert.NotEmpty(t, b.requests)
			for _, request := range b.requests {
				assert.Regexp(t, `^file:.*/page\.html$`, request, "nothing is loaded but the page")
			}
		})
	}
	for _, test := range slices.Concat(operatorTests, usageTests) {
		run(test.name, func(t *testing.T) { test.run(t, b) })
	}

	run("an incident", func(t *testing.T) {
		b.show(incident(), time.UTC)
		assert.Contains(t, b.text("details"), "gateway died at 2026-03-01 03:00:13 UTC")
		assert.Contains(t, b.text("patterns"), "db is in a crash loop")
		assert.Contains(t, b.text("legend"), "SIGKILL")

		var grounds []string
		for _, scheme := range []string{"dark", "light"} {
			b.prefer(scheme)
			grounds = append(grounds, value[string](b, "getComputedStyle(document.body).backgroundColor"))
			assert.True(t, b.shows("running", b.spot("files", "it.ready + 2000")), scheme)
			assert.True(t, b.shows("stopping", b.spot("search", "it.end + 1000")), scheme)
			assert.True(t, b.shows("bad", b.spot("db", "it.end")), scheme)
		}
		assert.NotEqual(t, grounds[0], grounds[1])

		b.click(b.spot("db", "it.end"))
		assert.Regexp(t, `(?s)1st failure in a row.*connection refused.*cooldown_started`, b.text("details"))
		b.press("ArrowRight")
		assert.Contains(t, b.text("details"), "2nd failure in a row")
		b.press("n")
		assert.Contains(t, b.text("details"), "3rd failure in a row")
		b.press("ArrowDown")
		assert.Contains(t, b.text("details"), "work/browser lost its owner")

		b.press("Escape")
		assert.Contains(t, b.text("details"), "Nothing selected")
		b.press("/")
		b.call("Input.insertText", params{"text": "REFUSED"})
		assert.Equal(t, "3 of 6 instances", b.text("count"))
		b.call("Input.insertText", params{"text": " nowhere"})
		assert.Equal(t, "0 of 6 instances", b.text("count"))
		b.press("Enter", "ArrowDown", "ArrowLeft", "Escape", "n", "+")
		assert.Contains(t, b.text("details"), "Nothing passes the filter")
	})

	run("ten thousand instances", func(t *testing.T) {
		thousands := 10
		if build, _ := debug.ReadBuildInfo(); slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
			thousands = 2 // the detector slows the log, and sees nothing of the page
		}
		b.show(weeks(thousands*1000), time.UTC)
		assert.Equal(t, fmt.Sprint(thousands, ",000 instances"), b.text("count"))
		whole, middle := b.span(), b.centre("timeline")
		b.call("Input.dispatchMouseEvent", params{"type": "mouseWheel", "x": middle.X, "y": middle.Y, "deltaX": 0, "deltaY": -100, "modifiers": 2})
		b.until("state.from > whole.from")
		b.click(b.centre("in"))
		assert.Less(t, b.span(), whole/2)

		from := value[float64](b, "state.from")
		b.drag(middle, point{middle.X - 100, middle.Y})
		assert.Greater(t, value[float64](b, "state.from"), from)
		b.press("Enter")
		assert.Less(t, b.span(), whole/100)
		b.press("0")
		assert.InDelta(t, whole, b.span(), 1)
		strip := b.centre("overview")
		b.drag(strip, point{strip.X + 30, strip.Y})
		assert.InDelta(t, whole/25, b.span(), whole/100)

		b.click(b.centre("trouble"))
		assert.Regexp(t, `^[1-9]\d? of \d+,000`, b.text("count"))
		b.click(b.centre("trouble"))
		b.click(b.centre("timeline"))
		b.press(strings.Fields(strings.Repeat("ArrowDown ", 20))...)
		assert.Positive(t, value[float64](b, `$("scroller").scrollTop`), "the last lane is brought into view")
	})

	run("hostile names stay text", func(t *testing.T) {
		b.show(hostileHistory(), time.UTC)
		for _, id := range []string{"details", "servers", "patterns", "notes"} {
			assert.Contains(t, b.text(id), `</script><img src=x onerror=pwned=1>\x1b[2J`, id)
		}
		assert.True(t, value[bool](b, `!window.pwned && !document.querySelector("img")`))
	})

	run("the axis keeps the page's zone across a change of its clocks", func(t *testing.T) {
		berlin, err := time.LoadLocation("Europe/Berlin")
		require.NoError(t, err)
		s := newScript("")
		s.spawn("files").after(40 * 24 * time.Hour).exit(1).reap()
		b.show(s, berlin)
		assert.Equal(t, "2026-03-01 04:00:00 CET to 2026-04-10 05:00:00 CEST", b.text("period"))
		assert.True(t, value[bool](b, `ticks(whole.from, whole.to, 800).every(({t}) => timeOf(t) === "00:00:00.000")`))
	})

	run("no servers", func(t *testing.T) {
		b.show(newScript(""), time.UTC)
		b.press("n", "ArrowRight", "+", "0")
		assert.Equal(t, "No server is on record.", b.text("period"))
	})
}

// weeks is three weeks in which twenty servers start about n times in all.
func weeks(n int) *script {
	const servers, length = 20, 21 * 24 * time.Hour
	s := newScript("")
	names := strings.Fields("files github browser db search slack memory fetch sentry linear")
	pace := length / time.Duration(n/servers)
	for lane := range servers {
		s.now = epoch
		name := []string{"work::", "home::"}[lane/len(names)] + names[lane%len(names)]
		for i := 0; i < n/servers; i++ {
			s.now = epoch.Add(time.Duration(i)*pace + time.Duration(s.ids.Int64N(int64(pace/3))))
			in, life := s.spawn(name).ready(), time.Duration(s.ids.Int64N(int64(pace/2)))
			switch {
			case lane == 3 && i%200 == 150:
				for failures := 1; failures < 9; failures, i = failures+1, i+1 {
					in.exit(1).cool(failures).reap().after(time.Second << failures)
					in = s.spawn(name)
				}
				in.ready().after(life).stop(events.CauseIdle).exit(0).reap()
			case lane == 2 && s.ids.IntN(12) == 0:
				in.after(life).stop(events.CauseIdle).exit(0).orphans(events.CauseLeaderExited, child).kill(events.SIGTERM, child).after(grace).kill(events.SIGKILL, child).reap()
			case lane == 4:
				in.after(life).stop(events.CauseIdle).after(grace).kill(events.SIGTERM, leader).die(events.SIGTERM).reap()
			case s.ids.IntN(400) == 0:
				in.after(life).die(events.SIGKILL).reap()
			default:
				in.after(life).stop(events.CauseIdle).after(15 * time.Millisecond).exit(0).reap()
			}
		}
	}
	slices.SortStableFunc(s.events, func(a, b events.Event) int { return a.Time.Compare(b.Time) })
	return s
}
