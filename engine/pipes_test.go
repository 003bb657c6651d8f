package engine

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheTailKeepsTheCauseAboveALongTrace(t *testing.T) {
	const cause = "Exception in thread \"main\" java.lang.StackOverflowError\n"
	for _, frames := range []int{300, 10_000} {
		var s stderr
		s.keep([]byte(strings.Repeat("served\n", 10_000) + cause))
		for range frames {
			s.keep([]byte("\tat Deep.f(Deep.java:1)\n"))
		}
		kept := s.text()
		require.Contains(t, kept[len(kept)-tailStored:], cause)
		require.LessOrEqual(t, len(s.tail), 2*tailKept)
	}
}
