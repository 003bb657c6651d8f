package wrapper

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/platform"
)

func TestACommandInTheWorkingDirectoryIsFound(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	require.NoError(t, os.WriteFile("local-server.exe", nil, 0o600))
	t.Setenv("NoDefaultCurrentDirectoryInExePath", "1")
	assert.Equal(t, []string{"local-server"}, AsClientsRun([]string{"local-server"}))

	require.NoError(t, os.Unsetenv("NoDefaultCurrentDirectoryInExePath"))
	words := AsClientsRun([]string{"local-server", "--stdio"})
	assert.Equal(t, []string{`.\local-server.exe`, "--stdio"}, words)
	_, err := platform.Resolve(words[0], dir)
	assert.NoError(t, err)
}
