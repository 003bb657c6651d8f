package text

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestText(t *testing.T) {
	require.Equal(t, `a\x1b[2J\n\u009b\u202e\xff é 日本`, Plain("a\x1b[2J\n\u009b\u202e\xff é 日本"))
}

func TestCommand(t *testing.T) {
	require.Equal(t, `npx -y @a/b '' 'two words' '$(x)' 'it'\''s'`, Command("npx", "-y", "@a/b", "", "two words", "$(x)", "it's"))
}

func TestClipCutsBetweenCharacters(t *testing.T) {
	for text, want := range map[string]string{"": "", "abcd": "abcd", "abcde": "abcd...", "abcé": "abcé", "abcéf": "abcé...", "\xff\xff\xff\xff\xff": "\xff\xff\xff\xff..."} {
		require.Equal(t, want, Clip(text, 4))
	}
}
