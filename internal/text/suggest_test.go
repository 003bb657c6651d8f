package text

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestSuggest(t *testing.T) {
	names := []string{"github", "gitlab", "files", "files", "db", "filesystem"}
	for word, want := range map[string]string{
		"flies":  `did you mean "files"?`,
		"GitHub": `did you mean "github" or "gitlab"?`,
		"file":   `did you mean "files" or "filesystem"?`,
		"x":      "",
		"slack":  "",
	} {
		assert.Equal(t, want, Suggest(word, names), word)
	}
}
