package frames

import (
	"bytes"
	"encoding/binary"
)

// readString consumes a string up to and including its closing quote.
func (s *Scanner) readString(p []byte) []byte {
	end := s.closingQuote(p)
	if end < 0 {
		s.keep(p)
		return nil
	}
	s.keep(p[:end+1])
	switch {
	case s.depth > 0:
		s.state = inSkipped
	case s.inKey:
		s.endKey()
	default:
		s.endValue()
	}
	return p[end+1:]
}

// shortString returns the rest of a string that ends within a few bytes and has no escape,
// as most do.
func shortString(p []byte) (content []byte, ok bool) {
	for i, c := range p[:min(len(p), 16)] {
		if c == '"' || c == '\\' {
			return p[:i], c == '"'
		}
	}
	return nil, false
}

// closingQuote returns the index of the first quote that is not escaped, or -1.
// Large messages are mostly long strings, so it jumps from quote to quote and
// looks back, rather than reading every byte.
func (s *Scanner) closingQuote(p []byte) int {
	from := 0
	if s.escaped {
		from, s.escaped = 1, false
	}
	if content, ok := shortString(p[from:]); ok {
		return from + len(content)
	}
	for next := from; ; {
		n := bytes.IndexByte(p[next:], '"')
		if n < 0 {
			s.escaped = endsInEscape(p[from:])
			return -1
		}
		next += n
		if !endsInEscape(p[from:next]) {
			return next
		}
		next = skipEscapedQuotes(p, next+1)
	}
}

// skipEscapedQuotes advances from i over text whose quotes
// each follow a single backslash. JSON inside a string has so many that a search
// for each would be slow, so it tests eight bytes at a time while they keep coming.
func skipEscapedQuotes(p []byte, i int) int {
	const (
		ones  = 0x0101010101010101
		low   = 0x7f * ones
		burst = 256
	)
	// unlike sets the high bit of each byte of word that is not c.
	unlike := func(word, c uint64) uint64 { word ^= c * ones; return word&low + low | word }
	for quotes := uint64(1); quotes != 0 && i >= 2 && i+burst <= len(p); i += burst {
		quotes = 0
		window := (*[burst + 2]byte)(p[i-2:])
		for j := 0; j <= burst-8; j += 8 {
			quote := ^(unlike(binary.LittleEndian.Uint64(window[j+2:]), '"') | low)
			bare := unlike(binary.LittleEndian.Uint64(window[j+1:]), '\\')
			doubled := ^unlike(binary.LittleEndian.Uint64(window[j:]), '\\')
			if quote&(bare|doubled) != 0 {
				return i + j
			}
			quotes |= quote
		}
	}
	return i
}

// endsInEscape reports whether p ends in an odd number of backslashes.
func endsInEscape(p []byte) bool {
	odd := false
	for i := len(p) - 1; i >= 0 && p[i] == '\\'; i-- {
		odd = !odd
	}
	return odd
}

// readScalar consumes a number, true, false or null.
func (s *Scanner) readScalar(p []byte) []byte {
	end := 0
	for end < len(p) && inWord(p[end]) {
		end++
	}
	s.keep(p[:end])
	if end < len(p) {
		s.endValue()
	}
	return p[end:]
}

func inWord(c byte) bool {
	return '0' <= c && c <= '9' || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || c == '-' || c == '+' || c == '.'
}

// skip consumes an object or array whose content does not matter.
func (s *Scanner) skip(p []byte) []byte {
	for i := 0; i < len(p); i++ {
		switch p[i] {
		case '"':
			end := s.closingQuote(p[i+1:])
			if end < 0 {
				s.state = inString
				return nil
			}
			i += end + 1
		case '{', '[':
			s.depth++
		case '}', ']':
			s.depth--
			if s.depth == 0 {
				s.endValue()
				return p[i+1:]
			}
		}
	}
	return nil
}

// keep adds to the current token, if it matters and has room.
func (s *Scanner) keep(p []byte) {
	if s.depth == 0 && (s.inKey || s.member >= memberVersion) {
		s.token = append(s.token, p[:min(len(p), maxToken-len(s.token))]...)
	}
}
