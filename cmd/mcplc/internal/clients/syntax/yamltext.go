package syntax

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// yamlText finds what the YAML library does not tell: byte offsets, and where a
// scalar ends.
type yamlText struct {
	text  string
	lines []int // where each begins, by YAML's idea of a line break
	// The place last looked up, so that a long line is walked once.
	line, column, at int
}

func newYAMLText(text string) *yamlText {
	t := &yamlText{text: text, lines: []int{0}}
	for i, r := range text {
		if strings.ContainsRune("\n\r\u0085\u2028\u2029", r) && !strings.HasPrefix(text[i:], "\r\n") {
			t.lines = append(t.lines, i+utf8.RuneLen(r))
		}
	}
	return t
}

// offset converts a line and a column in characters, both from 1.
func (t *yamlText) offset(line, column int) int {
	if line < 1 || line > len(t.lines) {
		return len(t.text)
	}
	if line != t.line || column < t.column {
		t.line, t.column, t.at = line, 1, t.lines[line-1]
	}
	for ; t.column < column; t.column++ {
		_, size := utf8.DecodeRuneInString(t.text[t.at:])
		t.at += size
	}
	return t.at
}

// afterProperties passes over a node's anchor and tag, and the comments after them.
func (t *yamlText) afterProperties(at int) int {
	for start := at; at < len(t.text); at = skip(t.text, at, whitespace) {
		switch c := t.text[at]; {
		case c == '&' || c == '!':
			length := strings.IndexAny(t.text[at:], whitespace+",[]{}")
			if length < 0 {
				return len(t.text)
			}
			at += length
		case c == '#' && at > start:
			at = lineEnd(t.text, at)
		default:
			return at
		}
	}
	return at
}

func (t *yamlText) scalarEnd(y *yaml.Node, at int) int {
	switch {
	case y.Style&yaml.DoubleQuotedStyle != 0:
		return quotedEnd(t.text, at)
	case y.Style&yaml.SingleQuotedStyle != 0:
		for strings.HasPrefix(t.text[at:], "'") { // a quote inside is written twice
			at += len("''") + strings.IndexByte(t.text[at+1:], '\'')
			at = min(at, len(t.text))
		}
		return at
	case y.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0:
		at = lineEnd(t.text, at)
	}
	// Without quotes there are no escapes: only white space differs from the value.
	for word := range strings.FieldsSeq(y.Value) {
		at = len(t.text) - len(strings.TrimLeftFunc(t.text[at:], unicode.IsSpace))
		at = min(at+len(word), len(t.text))
	}
	return at
}

// parseError rewords the library's error. That has no column, and at most the line
// where the enclosing block begins, or the one before.
func (t *yamlText) parseError(err error) error {
	message, line := strings.TrimPrefix(err.Error(), "yaml: "), 1
	if _, err := fmt.Sscanf(message, "line %d:", &line); err == nil {
		_, message, _ = strings.Cut(message, ": ")
	}
	start := t.offset(line, 1)
	if strings.Contains(message, "max depth") {
		return tooDeep(t.text, start)
	}
	if i := strings.Index(t.text, ":"+noBreakSpace); i >= 0 {
		return invalid(YAML, t.text, i+1, message)
	}
	if strings.HasPrefix(t.text[skip(t.text, start, " "):], "\t") {
		message = "it cannot be indented with tabs; use spaces"
	}
	return fmt.Errorf("line %d or below: invalid YAML: %s", line, message)
}
