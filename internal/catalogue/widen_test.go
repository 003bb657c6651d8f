package catalogue

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestOnlyWhatHasNeverMatteredIsLeftOut(t *testing.T) {
	variable := func(s *Server, value string) { s.Env = []string{"TOKEN=" + value} }
	for name, c := range map[string]struct {
		vary  func(*Server, string)
		tools []string
		hit   bool
	}{
		"three values":       {variable, []string{"a", "a", "a"}, true},
		"two values":         {variable, []string{"a", "a"}, false},
		"other answers once": {variable, []string{"a", "b", "a", "a", "a"}, false},
		"the command":        {func(s *Server, value string) { s.Args = []string{value} }, []string{"a", "a", "a"}, false},
	} {
		t.Run(name, func(t *testing.T) {
			dir, server := learned(t)
			server.Scope = "fresh"
			with := func(value string) *Catalogue {
				c.vary(&server, value)
				known := open(t, dir, server)
				known.Widen()
				return known
			}
			for i, tool := range c.tools {
				require.NoError(t, with(string(rune('a'+i))).Store(editor, listing(tool)))
			}
			_, miss := with("new").Lookup(editor)
			require.Equal(t, c.hit, miss == "", miss)
		})
	}
}

func TestAPartThatHasMatteredCountsForGood(t *testing.T) {
	var facts Facts
	facts.note(partDirectory, false, "a", "b")
	facts.note(partDirectory, true, "c", "d")
	require.Empty(t, facts.Ignored())
}
