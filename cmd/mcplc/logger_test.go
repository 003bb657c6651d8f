package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestLoggerPrintsWarningsAsPlainLines(t *testing.T) {
	var out strings.Builder
	log := newLogger(&out).With("server", "a\x1b[2J", "scope", "")
	log.Info("routine")
	log.WithGroup("tree").Warn("two\nlines", "pid", 7)
	log.Error("failed")
	assert.Equal(t, "mcplc: two; lines (server=a\\x1b[2J, tree.pid=7)\nmcplc: failed (server=a\\x1b[2J)\n", out.String())
}
