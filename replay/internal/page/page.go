// Package page writes a timeline as one self-contained HTML page.
//
// Whatever came from the log is in JSON blocks, which the script shows only as text.
// The page's own policy forbids every other script and all use of the network.
package page

import (
	"bufio"
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"strings"
	"time"

	"github.com/mcplc/mcplc/replay/internal/story"
	"github.com/mcplc/mcplc/replay/internal/words"
)

//go:embed assets
var assets embed.FS

// join returns the assets with the given names as one text. Browsers hash a script
// with its line ends made Unix, whatever a checkout did to them.
func join(names ...string) string {
	var all strings.Builder
	for _, name := range names {
		content, _ := assets.ReadFile("assets/" + name) // the names are this package's own
		all.WriteString(strings.ReplaceAll(string(content), "\r\n", "\n"))
	}
	return all.String()
}

func script() string {
	return join("model.js", "clock.js", "marks.js", "timeline.js", "overview.js", "panels.js", "controls.js", "address.js", "main.js")
}

func digest(inline string) string {
	sum := sha256.Sum256([]byte(inline))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

// Writer streams a page. Its first error is kept for [Writer.End].
type Writer struct {
	out   *bufio.Writer
	json  *json.Encoder // it escapes "<", so no value can end its block
	zone  *time.Location
	items int
	err   error
}

// Begin starts a page whose times are in zone.
func Begin(w io.Writer, zone *time.Location) *Writer {
	out := bufio.NewWriter(w)
	style := join("theme.css", "layout.css")
	policy := fmt.Sprintf("default-src 'none'; style-src %s; script-src %s; img-src data:; base-uri 'none'; form-action 'none'", digest(style), digest(script()))
	p := &Writer{out: out, json: json.NewEncoder(out), zone: zone}
	p.markup(strings.NewReplacer("{{policy}}", policy, "{{style}}", style).Replace(join("page.html")))
	p.markup(`<script type="application/json" id="items">[` + "\n")
	return p
}

// markup writes this package's own text. The buffer keeps an error for its next use.
func (w *Writer) markup(s string) { _, _ = w.out.WriteString(s) }

// Instance draws an instance. If the log has only the end of its stderr, it asks for more.
func (w *Writer) Instance(inst *story.Instance, moreStderr func(limit int) string) {
	it := instanceItem(inst, w.zone)
	if it.Cut {
		if more := moreStderr(maxStderr); len(more) > len(inst.LastStderr()) {
			it.Stderr, it.Cut, it.Kept = texts(words.LastLines(more, math.MaxInt)), len(more) >= maxStderr, maxStderr>>10
		}
	}
	w.item(it)
}

// Run draws a run, in the lane of the owners. Its account tells only of the instances in left.
func (w *Writer) Run(r *story.Run, left []*story.Instance) { w.item(runItem(r, left, w.zone)) }

func (w *Writer) item(it item) {
	if w.err != nil {
		return
	}
	w.items++
	if w.items > 1 {
		w.markup(",")
	}
	w.err = w.json.Encode(it)
}

// End completes the page.
func (w *Writer) End(s Summary) error {
	if w.err != nil {
		return w.err
	}
	w.markup("]</script>\n" + `<script type="application/json" id="summary">`)
	if err := w.json.Encode(s.data(w.zone)); err != nil {
		return err
	}
	w.markup("</script>\n<script>" + script() + "</script>\n</body>\n</html>\n")
	return w.out.Flush()
}
