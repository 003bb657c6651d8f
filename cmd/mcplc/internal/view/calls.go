package view

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/dustin/go-humanize"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/statedir"
	"github.com/mcplc/mcplc/internal/stderrlog"
	"github.com/mcplc/mcplc/internal/text"
	"github.com/mcplc/mcplc/internal/usage"
)

// CallLine is a call, with whose it is.
type CallLine struct {
	usage.Call
	// Instance is empty for a call that none could take.
	Instance events.InstanceID `json:"instance,omitempty"`
	Scope    string            `json:"scope"`
	Server   string            `json:"server"`
}

// Calls reads the calls of the chosen instances, those that start later included.
type Calls struct {
	Files
	StateDir string
	Since    time.Time
	Failed   bool
	Slow     time.Duration
	// Last, if set, limits the first reading to so many calls.
	Last *int

	missing uint64
}

// Next returns the calls that were added since the last reading, in the order in which they were made.
func (v *Calls) Next() (all []CallLine, err error) {
	v.Dir = stderrlog.CallsIn(v.StateDir)
	order := func() {
		slices.SortStableFunc(all, func(a, b CallLine) int { return cmp.Or(a.Time.Compare(b.Time), cmp.Compare(a.Instance, b.Instance)) })
		if v.Last != nil {
			all = slices.Delete(all, 0, max(0, len(all)-*v.Last))
		}
	}
	err = v.read(func(id events.InstanceID, in *instance, lines []stderrlog.Line) {
		if in.Unstarted {
			id = ""
		}
		for _, c := range stderrlog.Calls(lines) {
			v.complete(&c, in)
			if v.matches(c) {
				all = append(all, CallLine{c, id, in.Scope, in.Server})
			}
		}
		if v.Last != nil && len(all) > 2**v.Last {
			order()
		}
	})
	order()
	v.Last = nil
	return all, err
}

// complete brings a call that was waiting up to now, and notes a gap before one that has ended.
func (v *Calls) complete(c *usage.Call, in *instance) {
	switch {
	case c.Outcome != usage.Waiting:
		if c.N > in.calls+1 && v.Last == nil && !c.Time.Before(v.Since) {
			v.missing += c.N - in.calls - 1
		}
		in.calls = c.N
	case statedir.RunLives(v.StateDir, string(in.Run)):
		c.Duration = max(c.Duration, time.Since(c.Time))
		if in.Unstarted {
			c.Wake = c.Duration
		}
	default:
		c.Outcome, c.Message = usage.Unanswered, "no end is on record, so it may have waited longer"
	}
}

func (v *Calls) matches(c usage.Call) bool {
	return !c.Time.Add(c.Duration).Before(v.Since) && c.Duration >= v.Slow && (!v.Failed || c.Outcome.Failed())
}

// TakeMissing returns how many calls were found to have no line since it was last asked.
func (v *Calls) TakeMissing() (missing uint64) {
	missing, v.missing = v.missing, 0
	return missing
}

// CallPrinter prints calls as JSON, or in columns that only ever widen.
type CallPrinter struct {
	out    *bufio.Writer
	json   *json.Encoder
	widths []int
}

// NewCallPrinter returns a printer that has printed nothing.
func NewCallPrinter(w io.Writer, asJSON bool) *CallPrinter {
	p := &CallPrinter{out: bufio.NewWriter(w)}
	if asJSON {
		p.json = json.NewEncoder(text.JSON(p.out))
		p.json.SetEscapeHTML(false)
	}
	return p
}

// Print prints the next calls.
func (p *CallPrinter) Print(calls []CallLine) error {
	if p.json != nil {
		for i := range calls {
			if err := p.json.Encode(&calls[i]); err != nil {
				return err
			}
		}
		return p.out.Flush()
	}
	var header []string
	if p.widths == nil && len(calls) > 0 {
		header = []string{"TIME", "ID", "SERVER", "CALL", "TOOK", "WAKE", "SENT", "GOT", "OUTCOME"}
		p.widths = make([]int, len(header))
		p.widen(header)
	}
	for i := range calls {
		p.widen(calls[i].cells())
	}
	if header != nil {
		p.row(header)
	}
	for i := range calls {
		p.row(calls[i].cells())
	}
	return p.out.Flush()
}

func (p *CallPrinter) widen(cells []string) {
	const widest = 40 // so that one huge name does not spoil all the lines
	for i, cell := range cells {
		p.widths[i] = min(widest, max(p.widths[i], utf8.RuneCountInString(cell)))
	}
}

func (p *CallPrinter) row(cells []string) {
	last := len(cells) - 1
	for i, cell := range cells[:last] {
		fmt.Fprintf(p.out, "%-*s  ", p.widths[i], cell)
	}
	fmt.Fprintln(p.out, cells[last])
}

func (c *CallLine) cells() []string {
	wake, got, outcome := "-", "-", c.Outcome.Words()
	if c.Wake > 0 {
		wake = text.Latency(c.Wake)
	}
	if c.ReplyBytes > 0 {
		got = humanize.IBytes(uint64(c.ReplyBytes))
	}
	sent := "-"
	if c.RequestBytes > 0 {
		sent = humanize.IBytes(uint64(c.RequestBytes))
	}
	if c.Message != "" {
		outcome += ": " + strings.Join(strings.Fields(text.Unstyled(c.Message)), " ")
	}
	server := c.Server
	if c.Scope != "" {
		server = c.Scope + "/" + server
	}
	plain := func(s string, limit int) string { return text.Plain(text.Clip(s, limit)) }
	return []string{
		c.Time.Local().Format("2006-01-02 15:04:05.000 MST"), plain(cmp.Or(text.ShortID(c.Instance), "-"), 8), plain(server, 100), plain(c.Name(), 100),
		text.Latency(c.Duration), wake, sent, got, plain(outcome, 300),
	}
}
