package syntax

import (
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/transform"
)

// Language is the syntax that a document is written in.
type Language string

// The languages that clients use.
const (
	JSON Language = "JSON"
	TOML Language = "TOML"
	YAML Language = "YAML"
)

// maxDepth is how deep values may nest.
const maxDepth = 1000

// Document is a parsed file.
type Document struct {
	Language Language
	Text     string // in UTF-8, without a byte order mark
	Root     *Node  // null for a file with nothing but comments
	encoding encoding.Encoding
	filter   Filter
	json5    bool
}

// Filter says how much of the value below these keys the caller needs. It saves memory in
// JSON, which is what clients' large files are; other languages are kept whole.
type Filter func(keys []string) Keep

// Keep is a filter's answer.
type Keep uint8

// The answers.
const (
	KeepNone Keep = iota
	KeepSome      // of a map, the members that the filter keeps, less any that are empty maps
	KeepAll
)

// Parse reads a file. Its content decides the language; the name only decides what
// the content leaves open, such as which parser's error a broken file gets.
func Parse(name string, data []byte, filter Filter) (*Document, error) {
	enc := encodingOf(data)
	text, err := Decode(data)
	if err != nil {
		return nil, err
	}
	if start := skip(text, 0, whitespace); strings.HasPrefix(text[start:], "```") {
		return nil, errorAt(text, start, "this is a Markdown code fence; remove it and the closing one")
	}
	named := languageOfName(name)
	doc := &Document{Language: languageOfText(text, named), encoding: enc, filter: filter, json5: isJSON5(name)}
	parsed, err := doc.withText(text)
	if (err != nil || !parsed.Root.Is(Map, Null)) && named != "" && named != doc.Language {
		doc.Language = named
		return doc.withText(text)
	}
	return parsed, err
}

// Reader reads the document in the encoding that it came in.
func (d *Document) Reader() io.Reader {
	return transform.NewReader(strings.NewReader(d.Text), d.encoding.NewEncoder())
}

// Mask returns the text with "***" for every string and number, kept or not, but those
// shown. Each line stays where it is.
func (d *Document) Mask(shown []*Node) (string, error) {
	starts := map[int]bool{}
	for _, n := range shown {
		starts[n.Start] = true
	}
	var out strings.Builder
	out.Grow(len(d.Text))
	done := 0
	mask := func(start, end int) {
		if !starts[start] && end > done {
			start = max(start, done)
			out.WriteString(d.Text[done:start])
			out.WriteString(`"***"`)
			out.WriteString(strings.Repeat("\n", LineBreaks(d.Text[start:end])))
			done = end
		}
	}
	if d.Language == JSON {
		r := jsonReader{text: d.Text, json5: d.json5, filter: func([]string) Keep { return KeepNone }, onValue: mask}
		if _, err := r.document(); err != nil {
			return "", err
		}
	} else {
		var values []*Node
		d.Root.Walk(func(n *Node) bool {
			if n.Is(String, Number) {
				values = append(values, n)
			}
			return true
		})
		slices.SortFunc(values, func(a, b *Node) int { return a.Start - b.Start })
		for _, n := range values {
			mask(n.Start, n.End)
		}
	}
	out.WriteString(d.Text[done:])
	return out.String(), nil
}

// withText parses other text in the document's language.
func (d *Document) withText(text string) (*Document, error) {
	parse := parseYAML
	switch d.Language {
	case JSON:
		parse = func(text string) (*Node, error) {
			return (&jsonReader{text: text, json5: d.json5, filter: d.filter}).document()
		}
	case TOML:
		parse = parseTOML
	}
	root, err := parse(text)
	if err != nil {
		return nil, err
	}
	return &Document{d.Language, text, root, d.encoding, d.filter, d.json5}, nil
}

func languageOfName(name string) Language {
	switch strings.ToLower(filepath.Ext(name)) {
	case ".json", ".jsonc", ".json5":
		return JSON
	case ".toml":
		return TOML
	case ".yaml", ".yml":
		return YAML
	}
	return ""
}

// languageOfText judges by the first line that is no # comment.
func languageOfText(text string, named Language) Language {
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		switch {
		case line == "" || line[0] == '#':
			continue
		case line[0] == '{' || line[0] == '/':
			return JSON
		case line[0] == '"' && named == JSON: // lost its braces, and would pass for YAML
			return JSON
		case line[0] == '[':
			return TOML
		}
		for i := 0; i < len(line); i++ {
			switch line[i] {
			case '"':
				i = quotedEnd(line, i) - 1
			case '\'':
				i += 1 + strings.IndexByte(line[i+1:], line[i])
			case '=':
				return TOML
			case ':':
				return YAML
			}
		}
		break
	}
	return YAML
}

// errorAt names the line and the column, in characters, of an offset.
func errorAt(text string, offset int, message string) error {
	before := text[:min(offset, len(text))]
	line := 1 + LineBreaks(before)
	return fmt.Errorf("line %d, column %d: %s", line, 1+utf8.RuneCountInString(before[lineStart(before, len(before)):]), message)
}

const noBreakSpace = "\u00a0"

// invalid is a parser's error. It names the characters that text pasted from a web
// page brings along, since they look like the right ones.
func invalid(language Language, text string, offset int, message string) error {
	offset = min(offset, len(text))
	switch {
	case strings.HasPrefix(text[offset:], noBreakSpace):
		message = "there is a no-break space (U+00A0) here; type a plain space"
	case strings.HasPrefix(text[offset:], "“"), strings.HasPrefix(text[offset:], "”"):
		message = `this is a curly quote; type a straight one (")`
	}
	return errorAt(text, offset, fmt.Sprintf("invalid %s: %s", language, message))
}

func tooDeep(text string, offset int) error {
	return errorAt(text, offset, fmt.Sprintf("values are nested over %d deep; is this a client's file?", maxDepth))
}

func duplicate(text string, offset int, key string) error {
	return errorAt(text, offset, fmt.Sprintf("duplicate key %q; remove or rename one of the two", key))
}

// LineBreaks counts line ends of any style.
func LineBreaks(text string) int {
	return strings.Count(text, "\n") + strings.Count(text, "\r") - strings.Count(text, "\r\n")
}

func lineStart(text string, offset int) int { return strings.LastIndexAny(text[:offset], "\r\n") + 1 }

func lineEnd(text string, offset int) int {
	if i := strings.IndexAny(text[offset:], "\r\n"); i >= 0 {
		return offset + i
	}
	return len(text)
}

const whitespace = " \t\r\n"

// skip returns the first offset from this one on whose byte is not in set.
func skip(text string, offset int, set string) int {
	return len(text) - len(strings.TrimLeft(text[offset:], set))
}
