package plain

import (
	"bytes"
	"fmt"
	"io"
	"unicode/utf8"
)

// JSON returns a writer for a [encoding/json.Encoder] that also escapes what the
// encoder lets through and a terminal acts on: DEL, C1 controls and bidirectional
// overrides. The values stay the same.
func JSON(w io.Writer) io.Writer { return jsonWriter{w} }

type jsonWriter struct{ w io.Writer }

// Write takes whole values, as an encoder gives them.
func (j jsonWriter) Write(p []byte) (int, error) {
	const del = 0x7f // JSON has nothing below it but escapes and layout
	escape := func(r rune) bool { return r >= del && acts(r) }
	var escaped []byte
	rest := p
	for i := bytes.IndexFunc(rest, escape); i >= 0; i = bytes.IndexFunc(rest, escape) {
		r, size := utf8.DecodeRune(rest[i:])
		escaped, rest = fmt.Appendf(escaped, `%s\u%04x`, rest[:i], r), rest[i+size:]
	}
	if escaped != nil {
		rest = append(escaped, rest...)
	}
	if _, err := j.w.Write(rest); err != nil {
		return 0, err
	}
	return len(p), nil
}
