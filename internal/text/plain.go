// Package text has the wording that all of mcplc shares. It keeps other people's text from
// acting on a terminal or a shell, and words exits, counts, durations and ids in one way.
package text

import (
	"bytes"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"
)

// Plain writes control characters, line ends, bidirectional overrides and invalid
// UTF-8 in s as Go escapes, and leaves all else as it is.
func Plain(s string) string {
	var out strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		if actsOnTerminal(r) || r == utf8.RuneError && size == 1 {
			quoted := strconv.QuoteToASCII(s[:size])
			out.WriteString(quoted[1 : len(quoted)-1])
		} else {
			out.WriteRune(r)
		}
		s = s[size:]
	}
	return out.String()
}

func actsOnTerminal(r rune) bool {
	return unicode.IsControl(r) || r > unicode.MaxLatin1 && unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// Clip cuts s after the character that reaches limit bytes, and marks a cut with "...".
func Clip(s string, limit int) string {
	for i := range s {
		if i >= limit {
			return s[:i] + "..."
		}
	}
	return s
}

// Command joins words into a line that a POSIX shell would split into the same
// words, made safe to print by [Plain].
func Command(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		if word == "" || strings.ContainsFunc(word, needsQuoting) {
			word = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
		quoted[i] = word
	}
	return Plain(strings.Join(quoted, " "))
}

func needsQuoting(r rune) bool {
	return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("@%+=:,./_-", r)
}

// JSON returns a writer for a [encoding/json.Encoder] that also escapes what the
// encoder lets through and a terminal acts on: DEL, C1 controls and bidirectional
// overrides. The values stay the same.
func JSON(w io.Writer) io.Writer { return jsonWriter{w} }

type jsonWriter struct{ w io.Writer }

// Write takes whole values, as an encoder gives them.
func (j jsonWriter) Write(p []byte) (int, error) {
	const del = 0x7f // JSON has nothing below it but escapes and layout
	escape := func(r rune) bool { return r >= del && actsOnTerminal(r) }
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

// ServerArgs returns the arguments that narrow one of mcplc's commands to a scope and a
// name. A nil scope or an empty name stands for all. The empty scope is one like any other.
func ServerArgs(scope *string, name string) (args []string) {
	switch {
	case scope == nil:
	case *scope == "":
		args = append(args, "--scope=")
	default:
		args = append(args, "--scope", *scope)
	}
	if strings.HasPrefix(name, "-") {
		args = append(args, "--")
	}
	if name != "" {
		args = append(args, name)
	}
	return args
}

// controlSequence matches a terminal's codes for colours and the cursor. It is compiled
// on first use, since every wrapper is this program.
var controlSequence = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\x1b\[[0-?]*[@-~]`) })

// Unstyled returns a program's output without colour codes, and with spaces for its tabs.
// It is not yet safe to print.
func Unstyled(s string) string {
	if strings.Contains(s, "\x1b") {
		s = controlSequence().ReplaceAllString(s, "")
	}
	return strings.ReplaceAll(s, "\t", "    ")
}
