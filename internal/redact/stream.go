package redact

import (
	"bytes"
	"slices"
	"strings"
)

const (
	// maxLine is how much of a line a stream waits to see ended. It is also the longest key.
	maxLine = 16 << 10
	// lookBack is enough for a name on the line before its value, and for any known value.
	lookBack = 256
	lineEnds = "\r\n"
)

// Stream takes the secrets out of text that arrives in pieces. It judges a line only when
// it is whole, and with what came before it, so the pieces may be cut anywhere.
type Stream struct {
	redactor *Redactor
	before   string // whole lines that were returned already
	line     []byte // the unfinished line
	skipping bool   // the rest of this line is left out
}

// Stream returns a stream at the start of a line.
func (r *Redactor) Stream() *Stream { return &Stream{redactor: r} }

// Lines takes the next piece and returns the lines that it completes. Their last line end
// is missing if it lies within a secret.
func (s *Stream) Lines(p []byte) (clean string) {
	if s.skipping {
		end := bytes.IndexAny(p, lineEnds)
		if end < 0 {
			return ""
		}
		p, s.skipping = p[end:], false
	}
	whole := bytes.LastIndexAny(p, lineEnds) + 1
	if whole > 0 {
		text := s.before + string(s.line) + string(p[:whole])
		clean = render(text, len(s.before), s.secrets(text))
		from := max(0, len(text)-lookBack)
		if key := openKey(text); key >= 0 && len(text)-key < maxLine {
			from = min(from, key)
		}
		s.before, s.line = strings.Clone(text[from:]), nil
	}
	s.line = append(s.line, p[whole:min(len(p), whole+maxLine+1)]...)
	if len(s.line) > maxLine {
		// Half a word may be half a secret, which no rule would know.
		cut := max(bytes.LastIndexByte(s.line[:maxLine], ' '), maxLine/2)
		s.line, s.skipping = append(s.line[:cut], " [cut]"...), true
	}
	return clean
}

// Skip tells that text was lost. The lines at both ends of the gap are left out too.
func (s *Stream) Skip() { s.line, s.skipping = nil, true }

// Unfinished returns the line that has no end yet, without what may become a secret.
// [Stream.Lines] will return it again, better judged.
func (s *Stream) Unfinished() string {
	if len(s.line) == 0 {
		return ""
	}
	text := s.before + string(s.line)
	return render(text, len(s.before), append(s.secrets(text), throughColours(text, beginnings)...))
}

func (s *Stream) secrets(text string) []span {
	known := &s.redactor.known
	return throughColours(text, func(text string) []span {
		return slices.Concat(inText(text), known.in(text), known.cutOff(text), inOpenKey(text))
	})
}

// beginnings finds a token or a URL's password of which s has only the first part.
func beginnings(s string) []span {
	const longest = 512
	word := max(strings.LastIndexAny(s, " \t\r\n\"'")+1, len(s)-longest)
	var found []span
	for from := word; from < len(s); from++ {
		if !alphanumeric(at(s, from-1)) && slices.ContainsFunc(tokenPrefixes[:], func(prefix string) bool { return strings.HasPrefix(s[from:], prefix) }) {
			found = append(found, span{from, run(s, from, inToken)})
		}
	}
	_, address, _ := strings.Cut(s[word:], "://")
	if user, password, _ := strings.Cut(address, ":"); !strings.ContainsAny(user, "/[") && !strings.Contains(address, "@") {
		if port := run(password, 0, digit); port < len(password) && (port == 0 || !among(password[port], "/?#,.)")) {
			found = append(found, span{len(s) - len(password), len(s)})
		}
	}
	return found
}

// openKey returns where the first line of a private key begins whose last line has not come, or -1.
func openKey(s string) int {
	begin := strings.LastIndex(s, "-----BEGIN ")
	if begin < 0 || strings.Contains(s[begin:], "-----END ") || !strings.Contains(s[begin:run(s, begin, noneOf(lineEnds))], "PRIVATE KEY") {
		return -1
	}
	return begin
}

// inOpenKey finds the lines of such a key also behind a logger's prefix or an indent. They
// end with the first that is shorter than the one before.
func inOpenKey(s string) (found []span) {
	const full, headers = 32, 4
	begin := openKey(s)
	if begin < 0 {
		return nil
	}
	body := run(s, begin, noneOf(lineEnds))
	if !strings.HasSuffix(strings.TrimRight(s[:body], " \"',"), "-----") {
		return nil // a message about a key
	}
	width, short := 0, 0
	for line := range runs(s[body:], noneOf(lineEnds)) {
		to := body + len(strings.TrimRight(s[body:body+line.to], " \"',"))
		from := to
		for inBase64(at(s, from-1)) {
			from--
		}
		found = append(found, span{from, to})
		if to-from >= max(width, full) {
			width = to - from
			continue
		}
		short++
		if width > 0 || short > headers {
			break
		}
	}
	return found
}
