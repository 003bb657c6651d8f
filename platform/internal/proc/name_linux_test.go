package proc

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAThreadsNameIsNotTheProgramsName(t *testing.T) {
	self, err := os.Executable()
	require.NoError(t, err)
	assert.Equal(t, filepath.Base(self), programName(os.Getpid(), "MainThread"))
	assert.Equal(t, "npm exec", programName(os.Getpid(), "npm exec"))
}
