package syntax

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/tailscale/hujson"
)

func parseJSON(text string) (*Node, error) {
	empty, err := scanJSON(text)
	if err != nil || empty {
		return &Node{}, err
	}
	// hujson ends a // comment only at a line feed. Offsets stay as they are.
	data := append([]byte(text), '\n')
	for i, c := range data {
		if c == '\r' {
			data[i] = '\n'
		}
	}
	value, err := hujson.Parse(data)
	if err != nil {
		return nil, jsonError(text, data, err)
	}
	return jsonNode(text, &value)
}

// scanJSON limits the depth before hujson recurses into it, and finds out whether
// there is a value at all.
func scanJSON(text string) (empty bool, err error) {
	empty = true
	for i, depth := 0, 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == ' ' || c == '\t' || c == '\r' || c == '\n':
			continue
		case strings.HasPrefix(text[i:], "//"):
			i = lineEnd(text, i)
			continue
		case strings.HasPrefix(text[i:], "/*"):
			length := strings.Index(text[i+2:], "*/")
			if length < 0 {
				return false, invalid(JSON, text, i, "this comment is never closed")
			}
			i += length + len("/*/")
			continue
		case c == '"':
			i = quotedEnd(text, i) - 1
		case c == '{' || c == '[':
			if depth++; depth > maxDepth {
				return false, tooDeep(text, i)
			}
		case c == '}' || c == ']':
			depth--
		}
		empty = false
	}
	return empty, nil
}

// quotedEnd returns the end of the string in double quotes that begins at start.
func quotedEnd(text string, start int) int {
	for i := start + 1; i < len(text); i++ {
		switch text[i] {
		case '\\':
			i++
		case '"':
			return i + 1
		}
	}
	return len(text)
}

// jsonError counts the column in characters and leaves out a quoted value, which may
// be a secret.
func jsonError(text string, data []byte, err error) error {
	var line, column, offset int
	if _, scanErr := fmt.Sscanf(err.Error(), "hujson: line %d, column %d:", &line, &column); scanErr != nil {
		return err
	}
	for range line - 1 {
		offset += bytes.IndexByte(data[offset:], '\n') + 1
	}
	message := errors.Unwrap(err).Error()
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		message = "the file ends too early; look for a missing bracket or quote"
	case strings.HasPrefix(message, `invalid literal: "`):
		message = `this string lacks its closing quote, or has a tab or a bad escape (write \ as \\)`
	case strings.HasPrefix(message, "invalid literal"):
		message = "this word needs double quotes"
	}
	return invalid(JSON, text, offset+column-1, message)
}

func jsonNode(text string, value *hujson.Value) (*Node, error) {
	node := &Node{Start: value.StartOffset, End: value.EndOffset}
	switch v := value.Value.(type) {
	case hujson.Literal:
		node.Kind, node.Text = jsonScalar(text[node.Start:node.End])
	case *hujson.Array:
		node.Kind = List
		for i := range v.Elements {
			item, err := jsonNode(text, &v.Elements[i])
			if err != nil {
				return nil, err
			}
			node.Items = append(node.Items, item)
		}
	case *hujson.Object:
		node.Kind = Map
		seen := make(map[string]bool, len(v.Members))
		for i := range v.Members {
			name := &v.Members[i].Name
			_, key := jsonScalar(text[name.StartOffset:name.EndOffset])
			if seen[key] {
				return nil, duplicate(text, name.StartOffset, key)
			}
			seen[key] = true
			child, err := jsonNode(text, &v.Members[i].Value)
			if err != nil {
				return nil, err
			}
			node.Members = append(node.Members, Member{key, child, name.StartOffset, name.StartOffset, true})
		}
	}
	return node, nil
}

func jsonScalar(source string) (Kind, string) {
	switch {
	case source == "null":
		return Null, ""
	case source == "true" || source == "false":
		return Bool, source
	case source[0] != '"':
		return Number, source
	case strings.Contains(source, `\`):
		return String, hujson.Literal(source).String()
	}
	return String, source[1 : len(source)-1]
}
