package syntax

import (
	"reflect"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// yamlText finds what the YAML library does not tell: byte offsets, where a scalar
// ends, and the column of an error.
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

// fault places the decoder's error. The library's message has no column, and often the
// line of the enclosing block, so the place is read from the decoder's own fields.
func (t *yamlText) fault(decoder *yaml.Decoder, err error) error {
	message := strings.TrimPrefix(err.Error(), "yaml: ")
	if strings.HasPrefix(message, "line ") {
		_, message, _ = strings.Cut(message, ": ")
	}
	mark := []string{"parser", "parser", "problem_mark"}
	switch {
	case strings.HasPrefix(message, "unknown anchor"):
		mark = []string{"parser", "event", "start_mark"}
	case strings.Contains(message, "could not find expected ':'"), strings.Contains(message, "unexpected end of stream"):
		mark = []string{"parser", "parser", "context_mark"}
	}
	offset := intField(decoder, "parser", "parser", "problem_offset") // set for a forbidden character
	if offset <= 0 {
		line, column := intField(decoder, append(mark, "line")...), intField(decoder, append(mark, "column")...)
		if line < 0 {
			return err
		}
		offset = t.offset(line+1, column+1)
	}
	switch {
	case strings.Contains(message, "max depth"):
		return tooDeep(t.text, offset)
	case strings.HasPrefix(t.text[min(offset, len(t.text)):], "\t"):
		message = "it cannot be indented with tabs; use spaces"
	}
	return invalid(YAML, t.text, offset, message)
}

// intField returns -1 if the library has no such field.
func intField(decoder *yaml.Decoder, path ...string) int {
	v := reflect.ValueOf(decoder)
	for _, name := range path {
		if v = reflect.Indirect(v); v.Kind() != reflect.Struct {
			return -1
		}
		v = v.FieldByName(name)
	}
	if !v.CanInt() {
		return -1
	}
	return int(v.Int())
}
