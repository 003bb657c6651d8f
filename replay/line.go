package replay

import (
	"fmt"
	"strings"
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/plain"
	"github.com/mcplc/mcplc/replay/internal/words"
)

// Line writes an event as `mcplc log` does: one line for people, without a line end
// and safe for a terminal, with its times in zone. The wording may change.
func Line(e *events.Event, zone *time.Location) string {
	line := fmt.Sprintf("%5d  %s  %-16s  %-21s  %s", e.Seq, words.Stamp(e.Time, zone), e.Kind, words.Subject(e), words.Detail(e, zone))
	return plain.Text(strings.TrimRight(line, " "))
}
