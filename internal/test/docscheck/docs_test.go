// Package docscheck_test holds the manual to the code.
package docscheck_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	goBlock      = regexp.MustCompile("(?s)```go\n(.*?)```")
	commandFirst = regexp.MustCompile(`^# .+\n\n    \$ .+\n    [^$\s]`)
)

// read returns the files that match, by path.
func read(t *testing.T, globs ...string) map[string]string {
	texts := map[string]string{}
	for _, glob := range globs {
		paths, err := filepath.Glob(filepath.Join("../../..", glob))
		require.NoError(t, err)
		require.NotEmpty(t, paths, glob)
		for _, path := range paths {
			text, err := os.ReadFile(path)
			require.NoError(t, err)
			texts[path] = strings.ReplaceAll(string(text), "\r\n", "\n")
		}
	}
	return texts
}

func TestGoCodeInTheDocsIsCompiled(t *testing.T) {
	squeeze := func(code string) string { return strings.Join(strings.Fields(code), " ") }
	var examples string
	for _, text := range read(t, "*/example*_test.go", "*/*/example*_test.go", "*/*/*/example*_test.go", "docs/gateway/main.go") {
		examples += squeeze(text)
	}
	blocks := 0
	for path, text := range read(t, "README.md", "docs/*.md", "docs/*/*.md") {
		for _, block := range goBlock.FindAllStringSubmatch(text, -1) {
			blocks++
			assert.True(t, strings.Contains(examples, squeeze(block[1])), "%s has code that no Example has:\n%s", path, block[1])
		}
	}
	require.NotZero(t, blocks)
}

func TestLinksLeadSomewhere(t *testing.T) {
	pages := read(t, "README.md", "docs/*.md", "docs/*/*.md")
	for path, text := range pages {
		for _, link := range regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]+))?\)`).FindAllStringSubmatch(goBlock.ReplaceAllString(text, ""), -1) {
			target := path
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(path), link[1])
			}
			_, err := os.Stat(target)
			if assert.NoError(t, err, "%s links to it", path) && link[2] != "" {
				heading := `(?im)^#+ ` + strings.ReplaceAll(link[2], "-", `[^a-z\n]+`) + `$`
				assert.True(t, regexp.MustCompile(heading).MatchString(pages[target]), "%s links to %s", path, link[0])
			}
		}
	}
}

// The pages at the top of docs are the guide. What is only looked up belongs in docs/reference.
func TestTheGuideIsShortAndBeginsWithCommands(t *testing.T) {
	words := 0
	for path, text := range read(t, "docs/*.md") {
		words += len(strings.Fields(text))
		assert.True(t, commandFirst.MatchString(text), "%s must begin with a command and what it prints", path)
	}
	assert.LessOrEqual(t, words, 6000, "words in the guide")
}
