package syntax

import (
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"unicode"
)

// JSON5 adds keys without quotes, single quotes, and more escapes and numbers. Only a file that
// is known to be JSON5 may have them, since in any other they would fail in the client.

func isJSON5(name string) bool {
	base := strings.ToLower(filepath.Base(name))
	return base == "openclaw.json" || filepath.Ext(base) == ".json5"
}

func isIdentifier(word string) bool {
	other := func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '_' && r != '$' }
	return word != "" && !unicode.IsDigit(rune(word[0])) && !strings.ContainsFunc(word, other)
}

var json5Number = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^[+-]?(Infinity|NaN|0[xX][[:xdigit:]]+|(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?)$`)
})

// strictEscapes rewrites the inside of a string. The first pair keeps an escaped backslash
// from being taken for the start of another escape.
var strictEscapes = strings.NewReplacer(`\\`, `\\`, `\"`, `\"`, `"`, `\"`, `\'`, `'`, "\t", `\t`,
	"\\\r\n", "", "\\\n", "", "\\\r", "", `\x`, `\u00`, `\v`, `\u000b`, `\0`, `\u0000`)

// strictString writes a JSON5 string as JSON. One without its closing quote stays so.
func strictString(source string) string {
	inner, closed := strings.CutSuffix(source[1:], source[:1])
	if !closed {
		return `"`
	}
	return `"` + strictEscapes.Replace(inner) + `"`
}
