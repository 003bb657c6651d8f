package page

import (
	"time"

	"github.com/mcplc/mcplc/internal/plain"
	"github.com/mcplc/mcplc/replay/internal/analysis"
)

// Summary is what a page says about all its items.
type Summary struct {
	// Begins and Ends are those of the kept history, Since and Until those asked for.
	Begins, Ends, Since, Until time.Time
	Result                     analysis.Result
	Notes                      []string
}

type summaryData struct {
	Ends     instant   `json:"ends"`
	Since    instant   `json:"since,omitempty"`
	Until    instant   `json:"until,omitempty"`
	Zones    []zone    `json:"zones"`
	Selected string    `json:"selected,omitempty"`
	Servers  []server  `json:"servers"`
	Patterns []pattern `json:"patterns"`
	Notes    []string  `json:"notes"`
}

// zone is the offset that holds from a time on. The axis must agree with the
// sentences, whichever zone the browser is in.
type zone struct {
	From   instant `json:"from"`
	Offset int     `json:"offset"` // seconds east of UTC
	Name   string  `json:"name"`
}

type server struct {
	Scope    string `json:"scope"`
	Server   string `json:"server"`
	Starts   int    `json:"starts"`
	Failures int    `json:"failures"`
	Orphans  int    `json:"orphans"`
	Kills    int    `json:"kills"`
}

type pattern struct {
	Instance string `json:"instance"`
	Summary  string `json:"habit"`
	Proof    string `json:"proof"`
	Next     string `json:"next"`
}

func (s Summary) data(loc *time.Location) summaryData {
	if s.Ends.IsZero() { // no event is kept, though a checkpoint may have instances
		s.Begins, s.Ends = time.Now(), time.Now()
	}
	d := summaryData{
		Ends: at(s.Ends), Since: at(s.Since), Until: at(s.Until), Zones: zones(s.Begins.In(loc), s.Ends),
		Servers: []server{}, Patterns: []pattern{}, Notes: texts(s.Notes),
	}
	switch {
	case s.Result.Run != nil:
		d.Selected = plain.Text(string(s.Result.Run.ID))
	case len(s.Result.Instances) > 0:
		d.Selected = plain.Text(string(s.Result.Instances[0].ID))
	}
	for _, srv := range s.Result.Servers {
		d.Servers = append(d.Servers, server{plain.Text(srv.Scope), plain.Text(srv.Server), srv.Starts, srv.Failures, srv.Orphans, srv.ForcedKills})
	}
	for _, h := range analysis.Findings(s.Result.Servers) {
		d.Patterns = append(d.Patterns, pattern{plain.Text(string(h.Instance)), plain.Text(h.Summary()), plain.Text(h.Evidence(loc)), plain.Text(h.Next())})
	}
	return d
}

// zones lists the offsets of from's zone, from a year before it, when the oldest
// instance may have started, until to.
func zones(from, to time.Time) []zone {
	var all []zone
	for t := from.AddDate(-1, 0, 0); ; {
		name, offset := t.Zone()
		all = append(all, zone{at(t), offset, name})
		if _, t = t.ZoneBounds(); t.IsZero() || t.After(to) {
			return all
		}
	}
}
