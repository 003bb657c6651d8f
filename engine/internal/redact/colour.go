package redact

import "strings"

// throughColours finds secrets in s, and again in s as a terminal shows it. Loggers
// put colour codes between a name and its value, and right before a token.
func throughColours(s string, find func(string) []span) []span {
	found := find(s)
	if !strings.Contains(s, "\x1b[") {
		return found
	}
	var shown []byte
	var origin []int // where in s each shown byte is
	for i := 0; i < len(s); i++ {
		if end := colourEnd(s, i); end > i {
			i = end
			continue
		}
		shown, origin = append(shown, s[i]), append(origin, i)
	}
	for _, secret := range find(string(shown)) {
		if secret.from < secret.to {
			found = append(found, span{origin[secret.from], origin[secret.to-1] + 1})
		}
	}
	return found
}

// colourEnd returns the index of the last byte of the colour code that starts at i, or i if none does.
func colourEnd(s string, i int) int {
	if !strings.HasPrefix(s[i:], "\x1b[") {
		return i
	}
	// grep follows each colour with an "erase to the end of the line".
	if end := run(s, i+2, func(c byte) bool { return digit(c) || among(c, ";:") }); among(at(s, end), "mK") {
		return end
	}
	return i
}
