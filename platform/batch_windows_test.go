package platform_test

import (
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/internal/ptr"
	"github.com/mcplc/mcplc/internal/test/fixture"
	"github.com/mcplc/mcplc/platform"
)

// shim writes a batch file that passes its arguments to the fixture, as npx.cmd does.
func shim(t *testing.T, name string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "Program Files (x86) & co", name)
	require.NoError(t, os.Mkdir(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, []byte("@echo off\r\n\""+fixture.Executable()+"\" %*\r\n"), 0o700))
	return path
}

func TestBatchArgumentsArriveIntact(t *testing.T) {
	script := shim(t, "npx.cmd")
	for _, arg := range []string{
		"plain", "two words", "tab\there", `C:\a dir\`, `a\\"b\"c`, "grün ✓", "a,b;c=d", "*?",
		"a&echo ran", "a|more", "a>out.txt", "a<b", "(a)", "a^b^^", "!OS!",
		`"&echo ran&"`, `" & echo ran & "`, `{"url": "https://example.com/?a=1&b=2", "n": "x y"}`, `""`,
		"100%", "a%20b%20c", "%OS%", "%%OS%%", "%1 %*", "%CMDCMDLINE:~-1%&echo ran",
	} {
		t.Run(arg, func(t *testing.T) {
			_, args := fixture.Command(fixture.Polite, fixture.Stdout(arg), fixture.ExitAtOnce, fixture.Status(7))
			j, err := tryInJob(t, platform.Command{Path: script, Args: append([]string{"npx"}, args...), Env: os.Environ()})
			if strings.Contains(arg, "%") && err != nil {
				require.ErrorContains(t, err, "under Wine")
				t.Skip(err)
			}
			require.NoError(t, err)
			assert.Equal(t, platform.Status{Code: ptr.To(7)}, <-j.Exited)
			j.Stdout.Finish()
			got, err := io.ReadAll(j.Stdout)
			require.NoError(t, err)
			assert.Equal(t, arg+"\n", string(got))
		})
	}
}

func TestBatchFileAndItsProgramAreOneTree(t *testing.T) {
	tree := fixture.NewTree(t)
	_, args := tree.Command(fixture.Stubborn)
	args = append(args, "--", "", "last one")
	j := startInJob(t, shim(t, "server.BAT"), args)
	got, err := platform.CommandLine(tree.Find(fixture.Leader).PID)
	require.NoError(t, err)
	assert.Equal(t, args, got[1:])
	j.end(t)
	tree.AwaitGone()
}

func TestBatchRefusesWhatItCannotPass(t *testing.T) {
	script := shim(t, "npx.cmd")
	for arg, why := range map[string]string{
		"secret\nline":                 "argument 2 holds a line break",
		`secret"`:                      "argument 2 holds a double quote",
		strings.Repeat("secret", 1400): "longer than",
	} {
		for _, path := range []string{script, script + ". ."} { // Windows ignores the ending
			_, err := tryInJob(t, platform.Command{Path: path, Args: []string{"npx", "-y", arg}})
			require.ErrorContains(t, err, why)
			assert.NotContains(t, err.Error(), "secret")
		}
	}
}

func TestResolveAddsAnExtension(t *testing.T) {
	script := shim(t, "npx.cmd")
	dir := filepath.Dir(script)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "npx"), []byte("#!/bin/sh\n"), 0o700)) // as Node installs
	t.Setenv("PATH", dir)
	for _, extensions := range []string{".EXE;.CMD", ""} { // some clients drop the variable
		t.Setenv("PATHEXT", extensions)
		for _, command := range []string{"npx", "npx.cmd", "./npx", `.\npx.cmd`, filepath.Join(dir, "npx"), dir[len(filepath.VolumeName(dir)):] + `\npx`} {
			got, err := platform.Resolve(command, dir)
			require.NoError(t, err, command)
			assert.Equal(t, script, got)
		}
	}
	_, err := platform.Resolve("uvx", dir)
	assert.ErrorIs(t, err, exec.ErrNotFound)
	_, err = tryInJob(t, platform.Command{Path: filepath.Join(dir, "gone.exe"), Args: []string{"gone"}})
	assert.ErrorIs(t, err, fs.ErrNotExist)
}
