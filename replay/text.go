package replay

import (
	"bytes"
	"fmt"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/plain"
	"github.com/mcplc/mcplc/replay/internal/words"
)

// text builds a report for a terminal. All that goes into it is escaped.
type text struct {
	out  bytes.Buffer
	zone *time.Location
}

func (t *text) line(format string, args ...any) {
	t.out.WriteString(plain.Text(fmt.Sprintf(format, args...)) + "\n")
}

func (t *text) paragraph(format string, args ...any) {
	if t.out.Len() > 0 {
		t.out.WriteByte('\n')
	}
	t.line(format, args...)
}

func (t *text) table(rows [][]string) {
	t.out.WriteByte('\n')
	table := tabwriter.NewWriter(&t.out, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i, cell := range row {
			row[i] = plain.Text(plain.Clip(cell, 100))
		}
		fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	_ = table.Flush() // a buffer takes everything
}

// Line writes an event as `mcplc log` does: one line for people, without a line end
// and safe for a terminal, with its times in zone. The wording may change.
func Line(e *events.Event, zone *time.Location) string {
	line := fmt.Sprintf("%5d  %s  %-16s  %-21s  %s", e.Seq, words.Stamp(e.Time, zone), e.Kind, words.Subject(e), words.Detail(e, zone))
	return plain.Text(strings.TrimRight(line, " "))
}
