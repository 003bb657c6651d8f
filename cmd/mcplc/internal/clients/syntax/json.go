package syntax

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/mcplc/mcplc/internal/ptr"
)

// jsonReader reads JSON with comments and trailing commas. It checks all of the text but
// builds nodes only for what is kept: a library's tree of a whole .claude.json, which is
// mostly history, takes many times the size of the file.
type jsonReader struct {
	text    string
	json5   bool
	at      int
	filter  Filter
	path    []string             // the keys that lead to the value, while the filter is asked
	keys    []jsonKey            // of the objects that are open
	onValue func(start, end int) // if set, is told of every string and number that is no key
}

type jsonKey struct {
	name  string
	start int
}

func (r *jsonReader) document() (*Node, error) {
	if err := r.skipSpace(); err != nil || r.at == len(r.text) {
		return &Node{}, err
	}
	root, err := r.value(r.filter(nil), 1)
	if err == nil {
		err = r.skipSpace()
	}
	if err == nil && r.at < len(r.text) {
		err = r.unexpected("more text follows the end of the value")
	}
	return &root, err
}

// value reads from the first character of a value to its last.
func (r *jsonReader) value(keep Keep, depth int) (node Node, err error) {
	node.Start = r.at
	switch c := r.peek(); {
	case c != '{' && c != '[':
		node.Kind, node.Text, err = r.scalar()
		if err == nil && r.onValue != nil && node.Is(String, Number) {
			r.onValue(node.Start, r.at)
		}
	case depth > maxDepth:
		err = tooDeep(r.text, r.at)
	case c == '{':
		node.Kind = Map
		node.Members, err = r.object(keep, depth)
	default:
		node.Kind = List
		node.Items, err = r.array(keep, depth)
	}
	node.End = r.at
	return node, err
}

func (r *jsonReader) array(keep Keep, depth int) (items []*Node, err error) {
	if keep != KeepAll {
		keep = KeepNone
	}
	err = r.elements(']', func() error {
		item, err := r.value(keep, depth+1)
		if keep == KeepAll {
			items = append(items, ptr.To(item))
		}
		return err
	})
	return items, err
}

func (r *jsonReader) object(keep Keep, depth int) (members []Member, err error) {
	first := len(r.keys)
	err = r.elements('}', func() error {
		key, err := r.key()
		if err != nil {
			return err
		}
		r.keys = append(r.keys, key)
		keepChild := keep
		if keep == KeepSome {
			r.path = append(r.path[:depth-1], key.name)
			keepChild = r.filter(r.path)
		}
		child, err := r.value(keepChild, depth+1)
		if keep == KeepAll || child.Members != nil || keepChild == KeepAll && child.Kind != Map {
			members = append(members, Member{key.name, ptr.To(child), key.start, key.start, true})
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	keys := r.keys[first:]
	r.keys = r.keys[:first]
	slices.SortFunc(keys, func(a, b jsonKey) int { return cmp.Or(strings.Compare(a.name, b.name), a.start-b.start) })
	for i := 1; i < len(keys); i++ {
		if keys[i].name == keys[i-1].name {
			return nil, duplicate(r.text, keys[i].start, keys[i].name)
		}
	}
	return members, nil
}

// elements reads from an opening bracket to its closing one, and calls read at each element.
func (r *jsonReader) elements(closing byte, read func() error) error {
	for {
		r.at++ // the bracket or a comma
		err := r.skipSpace()
		if err == nil && r.peek() != closing {
			err = read()
			if err == nil {
				err = r.skipSpace()
			}
		}
		switch {
		case err != nil:
			return err
		case r.peek() == closing:
			r.at++
			return nil
		case r.peek() != ',':
			return r.unexpected("expected a comma or " + string(closing))
		}
	}
}

// key reads up to the first character of the key's value.
func (r *jsonReader) key() (key jsonKey, err error) {
	key.start = r.at
	switch {
	case r.atString():
		_, key.name, err = r.scalar()
	case r.json5 && isIdentifier(r.word()):
		key.name = r.word()
		r.at += len(key.name)
	default:
		err = r.unexpected("expected a key in double quotes")
	}
	if err != nil {
		return key, err
	}
	if err := r.skipSpace(); err != nil {
		return key, err
	}
	if r.peek() != ':' {
		return key, r.unexpected("expected a colon")
	}
	r.at++
	return key, r.skipSpace()
}

// scalar leaves the value out of its errors, since it may be a secret.
func (r *jsonReader) scalar() (Kind, string, error) {
	if r.atString() {
		source := r.text[r.at:quotedEnd(r.text, r.at)]
		text, ok := unquote(source)
		if r.json5 {
			text, ok = unquote(strictString(source))
		}
		if !ok {
			return Null, "", r.unexpected(`this string lacks its closing quote, or has a tab or a bad escape (write \ as \\)`)
		}
		r.at += len(source)
		return String, text, nil
	}
	word := r.word()
	kind, text := Number, word
	switch {
	case word == "null":
		kind, text = Null, ""
	case word == "true" || word == "false":
		kind = Bool
	case word == "":
		return Null, "", r.unexpected("expected a value")
	case r.json5 && json5Number().MatchString(word):
	case !json.Valid([]byte(word)):
		return Null, "", r.unexpected("this word needs double quotes")
	}
	r.at += len(word)
	return kind, text, nil
}

func (r *jsonReader) atString() bool { return r.peek() == '"' || r.json5 && r.peek() == '\'' }

// word returns what stands here without quotes.
func (r *jsonReader) word() string {
	word := r.text[r.at:]
	if end := strings.IndexAny(word, whitespace+`,:[]{}/"`+noBreakSpace); end >= 0 {
		return word[:end]
	}
	return word
}

// unquote copies only a string that has escapes.
func unquote(source string) (string, bool) {
	if inner, closed := strings.CutSuffix(source[1:], `"`); closed && !strings.ContainsFunc(inner, func(c rune) bool { return c == '\\' || c < ' ' }) {
		return inner, true
	}
	var text string
	err := json.Unmarshal([]byte(source), &text)
	return text, err == nil
}

// skipSpace passes over white space and comments.
func (r *jsonReader) skipSpace() error {
	for {
		r.at = skip(r.text, r.at, whitespace)
		switch {
		case strings.HasPrefix(r.text[r.at:], "//"):
			r.at = lineEnd(r.text, r.at)
		case strings.HasPrefix(r.text[r.at:], "/*"):
			length := strings.Index(r.text[r.at+len("/*"):], "*/")
			if length < 0 {
				return r.unexpected("this comment is never closed")
			}
			r.at += length + len("/**/")
		default:
			return nil
		}
	}
}

// peek returns 0 at the end, which no text holds.
func (r *jsonReader) peek() byte {
	if r.at == len(r.text) {
		return 0
	}
	return r.text[r.at]
}

func (r *jsonReader) unexpected(message string) error {
	if r.at == len(r.text) {
		message = "the file ends too early; look for a missing bracket or quote"
	}
	return invalid(JSON, r.text, r.at, message)
}

// quotedEnd returns the end of the string whose opening quote is at start.
func quotedEnd(text string, start int) int {
	for i := start + 1; i < len(text); i++ {
		switch text[i] {
		case '\\':
			i++
		case text[start]:
			return i + 1
		}
	}
	return len(text)
}
