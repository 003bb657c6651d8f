package logview

import (
	"bytes"
	"encoding/json"
	"io"
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/plain"
	"github.com/mcplc/mcplc/replay"
)

// Printer writes events a line each. Every write ends with a line, so a listing
// that is interrupted leaves no half of one.
type Printer struct {
	w     io.Writer
	lines bytes.Buffer
	json  *json.Encoder // nil for lines that people read
}

// NewPrinter returns a printer of lines for people, or of JSON objects.
func NewPrinter(w io.Writer, asJSON bool) *Printer {
	p := &Printer{w: w}
	if asJSON {
		p.json = json.NewEncoder(plain.JSON(&p.lines))
		p.json.SetEscapeHTML(false)
	}
	return p
}

func (p *Printer) print(e *events.Event) error {
	const batch = 32 << 10
	if p.json == nil {
		p.lines.WriteString(replay.Line(e, time.Local))
		p.lines.WriteByte('\n')
	} else if err := p.json.Encode(e); err != nil {
		return err
	}
	if p.lines.Len() < batch {
		return nil
	}
	return p.flush()
}

func (p *Printer) flush() error {
	_, err := p.lines.WriteTo(p.w)
	return err
}
