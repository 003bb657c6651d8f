//go:build unix

package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/fixture"
)

func TestExplainAWrapperThatItsClientKilled(t *testing.T) {
	t.Parallel()
	s := newRunSite(t)
	s.run(patiently(), fixture.Polite).greeted().send(`{"jsonrpc":"2.0","id":9,"method":"tools/call","params":{"name":"crash"}}` + "\n")
	s.await(1, events.RunEnded)
	w := s.run([]string{"--name=routine"}, fixture.Deaf).greeted()
	s.await(2, events.Ready)
	require.NoError(t, w.cmd.Process.Kill())
	w.exits(-1)
	s.await(2, events.Reaped)

	out, err := s.command("mcplc", "explain").Output()
	require.NoError(t, err)
	assert.Regexp(t, `^Latest trouble: fixture crashed at `, string(out))
	assert.Contains(t, string(out), "never answered: tools/call (crash)")
	assert.Contains(t, string(out), "routine ignores its stdin closing")
	assert.Regexp(t, `\nroutine +1 +0 +0 .* presumably closed by the client\n`, string(out))
}
