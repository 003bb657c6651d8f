package replay

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/replay/internal/page"
	"github.com/mcplc/mcplc/replay/internal/story"
	"github.com/mcplc/mcplc/replay/internal/survey"
)

// maxDrawn is how many instances a page draws. Beyond it a browser is slow to open one.
const maxDrawn = 25_000

// WriteHTML writes one self-contained page with a timeline of the explanation's
// servers. It reads the log again, as far as [Explain] did, and streams it to w.
// Damage is no error here: Explain has reported it, and the page says so.
func (x *Explanation) WriteHTML(ctx context.Context, w io.Writer) error {
	if x.inquiry == nil {
		return errors.New("only an explanation that Explain returned can be drawn")
	}
	return x.inquiry.draw(ctx, w, maxDrawn)
}

func (in *inquiry) draw(ctx context.Context, w io.Writer, limit int) error {
	summary := page.Summary{Since: in.query.Since, Until: in.query.Until, Begins: in.Begins, Ends: in.ends, Answer: in.answer, Notes: in.notes()}
	lanes, skip := map[survey.Key]bool{}, -limit
	for _, s := range in.answer.Servers {
		lanes[s.Key] = true
		skip += s.Starts
	}
	p, leftOut := page.Begin(w, in.query.Zone), 0
	life := func(l *story.Life) {
		if !lanes[survey.Key{Scope: l.Scope, Server: l.Server}] || !in.survey.Covers(l) {
			return
		}
		if skip--; skip < 0 || l.Closed() == nil || in.answer.Tells(l) {
			p.Life(l)
		} else {
			leftOut++
		}
	}
	run := func(r *story.Run) {
		gateway := r.Client == "" && (r.Starts > 0 || r.Crash != nil) && in.query.Subject == "" && in.survey.CoversRun(r) && skip <= 0
		if gateway || in.answer.Run != nil && in.answer.Run.ID == r.ID {
			p.Run(r)
		}
	}
	again := *in.source // a copy, so that the explanation does not change
	if err := again.fold(ctx, in.Last, life, run, func(*events.Event) {}); err != nil {
		return err
	}
	if leftOut > 0 {
		summary.Notes = append(summary.Notes, fmt.Sprintf("The timeline leaves out %d of the earliest instances, though the counts include them; --until shows an earlier time.", leftOut))
	}
	return p.End(summary)
}
