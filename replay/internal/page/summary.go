package page

import (
	"time"

	"github.com/mcplc/mcplc/internal/text"
	"github.com/mcplc/mcplc/replay/internal/analysis"
	"github.com/mcplc/mcplc/replay/internal/words"
)

// Summary is what a page says about all its items.
type Summary struct {
	// Begins and Ends are those of the kept history, Since and Until those asked for.
	Begins, Ends, Since, Until time.Time
	Written                    time.Time
	Result                     analysis.Result
	Notes                      []string
	// Damaged says that events are missing, so that the page cannot vouch for calm.
	Damaged bool
}

type summaryData struct {
	Ends     instant   `json:"ends"`
	Written  instant   `json:"written"`
	Since    instant   `json:"since,omitempty"`
	Until    instant   `json:"until,omitempty"`
	Zones    []zone    `json:"zones"`
	Selected string    `json:"selected,omitempty"`
	Servers  []server  `json:"servers"`
	Patterns []pattern `json:"patterns"`
	Notes    []string  `json:"notes"`
	// Empty is what the page says if it has no server, and Calm if it has no trouble.
	Empty string `json:"empty"`
	Calm  string `json:"calm"`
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
	Calls    uint64 `json:"calls"`
	Peak     uint64 `json:"peak"`
}

type pattern struct {
	Instance string `json:"instance"`
	Summary  string `json:"habit"`
	Proof    string `json:"proof"`
	Next     string `json:"next"`
}

func (s Summary) data(loc *time.Location) summaryData {
	if s.Ends.IsZero() { // no event is kept, though a checkpoint may have instances
		s.Begins, s.Ends = s.Written, s.Written
	}
	if s.Written.Before(s.Ends) { // the clock that stamped the log was ahead
		s.Written = s.Ends
	}
	d := summaryData{
		Ends: at(s.Ends), Written: at(s.Written), Since: at(s.Since), Until: at(s.Until), Zones: zones(s.Begins.In(loc), s.Written),
		Servers: []server{}, Patterns: []pattern{}, Notes: texts(s.Notes),
	}
	d.Empty, d.Calm = s.absences(loc)
	switch {
	case s.Result.Run != nil:
		d.Selected = text.Plain(string(s.Result.Run.ID))
	case len(s.Result.Instances) > 0:
		d.Selected = text.Plain(string(s.Result.Instances[0].ID))
	}
	for _, srv := range s.Result.Servers {
		d.Servers = append(d.Servers, server{text.Plain(srv.Scope), text.Plain(srv.Server), srv.Starts, srv.Failures, srv.Orphans, srv.ForcedKills, srv.Calls, srv.PeakMemory})
	}
	for _, h := range analysis.Findings(s.Result.Servers) {
		d.Patterns = append(d.Patterns, pattern{text.Plain(string(h.Instance)), text.Plain(h.Summary()), text.Plain(h.Evidence(loc)), text.Plain(h.Next())})
	}
	return d
}

// absences says that there is no server, and no trouble, only of what the page has seen.
func (s Summary) absences(loc *time.Location) (empty, calm string) {
	var period string
	if !s.Since.IsZero() {
		period = " since " + words.Time(s.Since, loc)
	}
	if !s.Until.IsZero() {
		period += " until " + words.Time(s.Until, loc)
	}
	switch {
	case s.Damaged:
		return "The log is damaged, and what is readable has no server" + period + ".", "The log is damaged, so trouble may be missing"
	case period != "":
		return "No server ran" + period + "; a wider --since or --until shows more.", "No trouble on record" + period
	}
	return "No server is on record.", "No trouble on record"
}

// zones lists the offsets of from's zone, from a year before it, when the oldest
// instance may have started, until to.
func zones(from, to time.Time) []zone {
	var all []zone
	for t := from.AddDate(-1, 0, 0); ; {
		name, offset := t.Zone()
		all = append(all, zone{at(t), offset, name})
		_, t = t.ZoneBounds()
		if t.IsZero() || t.After(to) {
			return all
		}
	}
}
