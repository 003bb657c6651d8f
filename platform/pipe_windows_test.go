package platform_test

import (
	"bufio"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/windows"

	"github.com/mcplc/mcplc/internal/test/fixture"
	"github.com/mcplc/mcplc/platform"
)

func TestNamedPipesCarryMoreThanTheyHold(t *testing.T) {
	j, _ := startShape(t, fixture.Polite, fixture.Cat)
	sent := strings.Repeat("a line\r\n\x1a\x00", 100_000)
	go func() {
		_, _ = io.WriteString(j.Stdin, sent)
		_ = j.Stdin.Close()
	}()
	got, err := io.ReadAll(j.Stdout)
	require.NoError(t, err)
	assert.True(t, sent == string(got), "%d of %d bytes came back", len(got), len(sent))
}

func TestFinishEndsNamedPipesThatAreStillHeld(t *testing.T) {
	j, tree := startShape(t, fixture.Daemon, fixture.Stdout("last words"), fixture.ExitAtOnce)
	waiting := make(chan error)
	go func() {
		_, err := io.ReadAll(j.Stderr)
		waiting <- err
	}()
	<-j.Exited
	j.Stdout.Finish()
	j.Stderr.Finish()
	got, err := io.ReadAll(j.Stdout)
	require.NoError(t, err)
	assert.Equal(t, "last words\n", string(got))
	assert.NoError(t, <-waiting)
	assert.True(t, tree.Find(fixture.Child).Alive())
}

func TestCloseInterruptsAWriteToANamedPipe(t *testing.T) {
	j, _ := startShape(t, fixture.Polite, fixture.Cat)
	written := make(chan error)
	go func() {
		_, err := j.Stdin.Write(make([]byte, 8<<20))
		written <- err
	}()
	_, err := j.Stdout.Read(make([]byte, 1)) // so the write has begun, and cannot end
	require.NoError(t, err)
	require.NoError(t, j.Stdin.Close())
	assert.Error(t, <-written)
}

func TestOnlyStdioIsInherited(t *testing.T) {
	path := filepath.Join(t.TempDir(), "held")
	f, err := os.Create(path)
	require.NoError(t, err)
	require.NoError(t, windows.SetHandleInformation(windows.Handle(f.Fd()), windows.HANDLE_FLAG_INHERIT, windows.HANDLE_FLAG_INHERIT))
	startShape(t, fixture.Polite)
	require.NoError(t, f.Close())
	assert.NoError(t, os.Remove(path), "a file cannot be removed while it is open")
}

func TestEnvironmentNamesIgnoreCase(t *testing.T) {
	for name, want := range map[string]string{"colour": "grün", "SystemRoot": os.Getenv("SystemRoot")} {
		path, args := fixture.Command(fixture.Polite, fixture.StderrEnv(name))
		j, err := tryInJob(t, platform.Command{Path: path, Args: append([]string{path}, args...), Env: []string{"COLOUR=red", "Colour=grün"}})
		require.NoError(t, err)
		got, err := bufio.NewReader(j.Stderr).ReadString('\n')
		require.NoError(t, err)
		assert.Equal(t, want+"\n", got)
	}
}
