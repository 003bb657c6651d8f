package doctor

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWhatMatchesACommand(t *testing.T) {
	here, elsewhere := t.TempDir(), t.TempDir()
	for _, file := range []string{here + "/index.js", elsewhere + "/index.js", here + "/node_modules/@a/files/cli.js"} {
		require.NoError(t, os.MkdirAll(filepath.Dir(file), 0o700))
		require.NoError(t, os.WriteFile(file, nil, 0o600))
	}
	for _, test := range []struct {
		command, process, in string
		want                 bool
	}{
		{"notes --stdio", "/usr/bin/notes|--stdio", here, true},
		{"notes --stdio", "python3.12|/venv/bin/notes|--stdio", here, true},
		{"notes --stdio", "notes|--http", here, false},
		{"notes", "notes|--http", here, false},
		{"notes", "less|notes", here, false},
		{"notes", "mcplc|run|--|notes", here, false},
		{"/opt/a/notes", "/opt/b/notes", here, false},
		{"node index.js", "node|index.js", here, true},
		{"node index.js", "node|index.js", elsewhere, false},
		{"npx -y @a/files@1 /home", "npm exec @a/files@1 /home", here, true},
		{"npx -y @a/files@1 /home", "npm exec @a/files@1 /srv", here, false},
		{"npx -y @a/files@1 /home", "node|node_modules/@a/files/cli.js|/home", here, true},
		{"npx -y @a/file /home", "node|node_modules/@a/files/cli.js|/home", here, false},
		{"npx -p @a/files other", "node|node_modules/@a/files/cli.js|other", here, false},
		{"uvx fetch==2 -v", "/bin/uv|tool|uvx|fetch==2|-v", here, true},
		{"uvx fetch==2 -v", "python|/cache/bin/fetch|-v", here, true},
		{"uvx fetch", "/usr/bin/fetch", here, false},
	} {
		c := serverCommand{strings.Fields(test.command), here}
		assert.Equal(t, test.want, c.matches(strings.Split(test.process, "|"), func() string { return test.in }), "%+v", test)
	}
}
