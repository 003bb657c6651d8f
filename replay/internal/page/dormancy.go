package page

import (
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/text"
	"github.com/mcplc/mcplc/replay/internal/words"
)

// Dormancy is a time in which a server had no process.
type Dormancy struct {
	Began events.Event
	// Ended is the start, the stop or the end of its run, or nil if none is on record.
	Ended *events.Event
	// Live is set if it is known to last until now.
	Live bool
}

// Dormancy draws a dormancy in its server's lane.
func (w *Writer) Dormancy(d Dormancy) { w.item(dormantItem(d, w.zone)) }

func dormantItem(d Dormancy, zone *time.Location) item {
	began, name := &d.Began, words.Server(d.Began.Scope, d.Began.Server)
	it := item{
		// The instance that it becomes has the same id.
		ID: text.Plain(string(began.Instance)) + "-dormant", Previous: text.Plain(string(began.Previous)),
		Run: text.Plain(string(began.Run)), Scope: text.Plain(began.Scope), Server: text.Plain(began.Server),
		Outcome: "dormant", Start: at(began.Time), Live: d.Live,
	}
	record := []*events.Event{began}
	headline, ending := name+" is dormant since "+words.Time(began.Time, zone), "No start, stop or end of its owner is on record since."
	if d.Live {
		ending = "Its owner is running."
	}
	if e := d.Ended; e != nil {
		end := e.Time
		switch e.Kind {
		case events.StopRequested:
			ending = "It was stopped for good."
		case events.RunEnded:
			ending = "Its owner closed without starting it."
		case events.RunCrashed:
			ending = "Its owner was found dead at " + words.Time(e.Time, zone) + "; until when it lived is unknown."
		default:
			ending = "Then it was started."
		}
		if end.Before(began.Time) { // the clock went back
			end = began.Time
		}
		it.End, it.Gone, record = at(end), at(end), append(record, e)
		length := text.Duration(end.Sub(began.Time))
		if e.Kind == events.RunCrashed {
			length = "at most " + length
		}
		headline = name + " was dormant for " + length + " from " + words.Time(began.Time, zone)
	}
	it.Headline, it.Events = text.Plain(headline), rows(record, zone)
	it.Sentences = texts([]string{"A dormant server has no process. This one " + words.Dormancy(began.Cause) + ".", ending})
	return it
}
