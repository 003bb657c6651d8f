package redact

import (
	"encoding/json"
	"net/url"
	"slices"
	"strings"
)

const (
	minKnown    = 4  // a shorter value would match all over ordinary text
	minEmbedded = 8  // a shorter value is only recognised as a word of its own
	maxKnown    = 64 // a longer value is kept in pieces
	// stride is the step of the pieces of a random value, each twice as long, so that
	// any three strides of it are recognised.
	stride = 4
)

// known is a set of secret values. To search a text costs the same however many there are.
type known struct {
	values map[string]bool
	// lengths are those of the values, by their first bytes.
	lengths map[[minKnown]byte][]int
}

// learn remembers secrets in the spellings in which programs print them, and their
// parts: the lines of a key, the items of a list, and what is left of a shortened token.
func (k *known) learn(s string, secrets []span) {
	for _, secret := range secrets {
		value := strings.TrimSpace(secret.of(s))
		if harmlessValue(value) {
			continue
		}
		quoted, _ := json.Marshal(value) // a string always encodes
		decoded, _ := url.PathUnescape(value)
		first, _, _ := strings.Cut(value, ";") // of a connection string
		for _, spelling := range []string{value, decoded, url.QueryEscape(value), string(quoted[1 : len(quoted)-1]), first} {
			k.add(spelling)
		}
		for part := range runs(value, noneOf("\r\n ,;:\"'")) {
			if looksGenerated(part.of(value)) {
				k.add(part.of(value))
			}
		}
		for part := range runs(value, func(c byte) bool { return alphanumeric(c) || among(c, "+/") }) {
			if text := part.of(value); random(text) {
				k.addPieces(text, 2*stride, stride)
			}
		}
	}
}

func (k *known) add(value string) {
	switch {
	case len(value) < minKnown, k.values[value], harmlessValue(value):
		return
	case len(value) > maxKnown:
		k.addPieces(value, maxKnown, maxKnown)
		return
	case k.values == nil:
		k.values, k.lengths = map[string]bool{}, map[[minKnown]byte][]int{}
	}
	k.values[value] = true
	if start := startOf(value); !slices.Contains(k.lengths[start], len(value)) {
		k.lengths[start] = append(k.lengths[start], len(value))
	}
}

func (k *known) addPieces(value string, length, step int) {
	for from := 0; from+length < len(value); from += step {
		k.add(value[from : from+length])
	}
	k.add(value[len(value)-length:])
}

func startOf(s string) (start [minKnown]byte) {
	copy(start[:], s)
	return start
}

// in finds the values in s.
func (k *known) in(s string) (found []span) {
	for from := 0; k.values != nil && from+minKnown <= len(s); from++ {
		for _, length := range k.lengths[startOf(s[from:])] {
			to := from + length
			if to <= len(s) && k.values[s[from:to]] && (length >= minEmbedded || !alphanumeric(at(s, from-1)) && !alphanumeric(at(s, to))) {
				found = append(found, span{from, to})
			}
		}
	}
	return found
}

// cutOff finds the end of a value at the start of s, and the start of one at its end.
func (k *known) cutOff(s string) (found []span) {
	for value := range k.values {
		for n := min(len(value)-1, len(s)); n >= minKnown; n-- {
			if strings.HasPrefix(s, value[len(value)-n:]) {
				found = append(found, span{0, n})
			}
			if strings.HasSuffix(s, value[:n]) {
				found = append(found, span{len(s) - n, len(s)})
			}
		}
	}
	return found
}
