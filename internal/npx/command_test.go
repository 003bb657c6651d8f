package npx

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestACommandLineIsReadAsNpmReadsIt(t *testing.T) {
	t.Parallel()
	for line, want := range map[string]string{ // flags, target, arguments, packages
		"npx -y a -y -- b":                    "-y|a|-y -- b|a",
		"/bin/npx -- @s/a@latest":             "|@s/a@latest||@s/a@latest",
		"npx -p a@1 --package=b -q c --x":     "--package=a@1 --package=b -q|c|--x|a@1 b",
		"npx --registry http://r -y a":        "--registry=http://r -y|a||a",
		"npm exec a b --yes -- --c --":        "exec --yes|a|b --c --|a",
		"npm x --package a@^2 -- b --offline": "x --package=a@^2|b|--offline|a@^2",
	} {
		words := strings.Fields(line)
		r, err := parse(words[0], words[1:])
		require.NoError(t, err, line)
		assert.Equal(t, want, strings.Join(r.flags, " ")+"|"+r.target+"|"+strings.Join(r.args, " ")+"|"+strings.Join(r.packages, " "), line)
	}
}

func TestWhatIsNotUnderstoodIsLeftToItsRunner(t *testing.T) {
	t.Parallel()
	for want, lines := range map[string][]string{
		"not npx":       {"uvx a", "npm", "npm run a", "cmd /c npx a", "pnpx a"},
		"does not know": {"npx -c a", "npx --no a", "npx -y false a", "npx --package", "npm exec a --port 1", "npm exec -p a", "npx --token=secret a"},
		"no package":    {"npx", "npx -y --", "npx -p a"},
		"of a registry": {"npx .", "npx ./a", "npx a/b", "npx a.tgz", "npx github:a/b", "npx a@file:b", "npx a@..", "npx -p /a b", "npx a;b", "npx @/a"},
	} {
		for _, line := range lines {
			words := strings.Fields(line)
			_, err := parse(words[0], words[1:])
			require.ErrorContains(t, err, want, line)
			assert.NotContains(t, err.Error(), "secret")
		}
	}
}

func TestOnlyAnExactVersionIsPinned(t *testing.T) {
	t.Parallel()
	for spec, want := range map[string]bool{
		"a@1.2.3": true, "@s/a@1.2.3-rc.1": true,
		"a": false, "@s/a": false, "a@latest": false, "a@1.2": false, "a@^1.2.3": false, "a@1.2.x": false, "a@1.2.3 - 2": false, "a@1.2.3-a || 2": false,
	} {
		assert.Equal(t, want, request{packages: []string{spec}}.pinned(), spec)
	}
}
