package main

import (
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"
)

// longestLimit is beyond any wait for a call that is meant seriously.
const longestLimit = 24 * time.Hour

// checkLimit returns a wrong call for a wait that is neither zero nor plausible.
func checkLimit(flag string, value, least time.Duration) error {
	if value != 0 && (value < least || value > longestLimit) {
		return wrongCall(fmt.Errorf("--%s is %s; give a time from %s to 24h, such as 30s", flag, value, least))
	}
	return nil
}

// memorySize is a flag's value, with the text that wrap passes on.
type memorySize struct {
	bytes int64
	text  string
}

func (m *memorySize) String() string { return m.text }
func (*memorySize) Type() string     { return "size" }

func (m *memorySize) Set(text string) error {
	n, err := humanize.ParseBytes(text)
	// To the parser a comma groups digits, so it would take 1,5GiB for 15.
	if err != nil || strings.Contains(text, ",") || n != 0 && (!strings.ContainsFunc(text, unicode.IsLetter) || n < 1<<20 || n > 64<<40) {
		return errors.New("give a size from 1MiB to 64TiB with its unit, such as 512MiB or 1.5GiB")
	}
	m.bytes, m.text = int64(n), text
	return nil
}
