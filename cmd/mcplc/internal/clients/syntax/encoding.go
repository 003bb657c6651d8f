package syntax

import (
	"bytes"
	"encoding/binary"
	"errors"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

const byteOrderMark = "\uFEFF"

type byteOrder interface {
	binary.ByteOrder
	binary.AppendByteOrder
}

// encoding is how a file's text is stored.
type encoding struct {
	utf16 byteOrder // nil for UTF-8
	mark  string
}

// decode returns the text of data, which encode turns into the same bytes again.
func decode(data []byte) (string, encoding, error) {
	var enc encoding
	switch {
	case len(data) < 2:
	case data[0] == 0xFF && data[1] == 0xFE, data[0] != 0 && data[1] == 0:
		enc.utf16 = binary.LittleEndian
	case data[0] == 0xFE && data[1] == 0xFF, data[0] == 0 && data[1] != 0:
		enc.utf16 = binary.BigEndian
	}
	text := string(data)
	if enc.utf16 != nil {
		units := make([]uint16, len(data)/2)
		for i := range units {
			units[i] = enc.utf16.Uint16(data[2*i:])
		}
		if text = string(utf16.Decode(units)); !bytes.Equal(enc.encode(text), data) {
			return "", enc, errors.New("it is cut short or not valid UTF-16; save it as UTF-8")
		}
	}
	if rest, marked := strings.CutPrefix(text, byteOrderMark); marked {
		text, enc.mark = rest, byteOrderMark
	}
	for i, r := range text {
		if r == 0 || r == utf8.RuneError && !strings.HasPrefix(text[i:], "\uFFFD") {
			return "", enc, errorAt(text, i, "this is not UTF-8 or UTF-16 text; save the file as UTF-8")
		}
	}
	return text, enc, nil
}

func (e encoding) encode(text string) []byte {
	text = e.mark + text
	if e.utf16 == nil {
		return []byte(text)
	}
	data := make([]byte, 0, 2*len(text))
	for _, unit := range utf16.Encode([]rune(text)) {
		data = e.utf16.AppendUint16(data, unit)
	}
	return data
}
