package syntax

import (
	"bytes"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode returns a file's text: UTF-8, or what its byte order mark says. It refuses a
// file that could not be written back as the same bytes.
func Decode(data []byte) (string, error) {
	decoded, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	text := string(decoded)
	if i := strings.IndexByte(text, 0); i >= 0 {
		return "", errorAt(text, i, "this is a zero byte, as in UTF-16 without a byte order mark; save the file as UTF-8")
	}
	if i := strings.IndexRune(text, utf8.RuneError); i >= 0 && !bytes.Equal(encode(encodingOf(data), text), data) {
		return "", errorAt(text, i, "this is not UTF-8 or UTF-16 text; save the file as UTF-8")
	}
	return text, err
}

// encodingOf returns the encoding that writes the byte order mark that data has.
func encodingOf(data []byte) encoding.Encoding {
	for _, marked := range []encoding.Encoding{
		unicode.UTF8BOM, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
	} {
		if bytes.HasPrefix(data, encode(marked, "")) {
			return marked
		}
	}
	return unicode.UTF8
}

func encode(enc encoding.Encoding, text string) []byte {
	data, _ := enc.NewEncoder().Bytes([]byte(text)) // Unicode has every character
	return data
}
