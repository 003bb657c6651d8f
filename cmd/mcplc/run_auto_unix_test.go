//go:build unix

package main

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/statedir"
)

// folderWith returns a new folder with one shell script.
func folderWith(t *testing.T, name, script string) string {
	folder := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(folder, name), []byte(script), 0o700))
	return folder
}

func TestTheShellsPathIsTheFallback(t *testing.T) {
	server, err := exec.LookPath("project-server")
	require.NoError(t, err)
	mcplc, err := exec.LookPath("mcplc")
	require.NoError(t, err)
	const oldRuntime = "#!/bin/sh\necho 'SyntaxError: too old' >&2; exit 1\n"

	for name, c := range map[string]struct {
		viaScript, clientHasOld bool
		starts                  int
		told                    string
	}{
		"a missing command":     {starts: 1, told: "runtime is not on the client's PATH"},
		"an old command":        {clientHasOld: true, starts: 2, told: "the client's PATH gives"},
		"a missing interpreter": {viaScript: true, starts: 1, told: "runtime is not on the client's PATH"},
		"an old interpreter":    {viaScript: true, clientHasOld: true, starts: 2, told: "the client's PATH gives"},
	} {
		t.Run(name, func(t *testing.T) {
			p := newProject(t)
			installed := folderWith(t, "runtime", "#!/bin/sh\nexec '"+server+"' '"+p.folder+"/tools.js'\n")
			gone, passing := t.TempDir(), filepath.Join(t.TempDir(), "shell-123")
			require.NoError(t, os.Symlink(installed, passing))
			p.write("mcp.json", `{"mcpServers":{"project":{"command":"runtime"}}}`)
			wrap := p.command(mcplc, "wrap", "--auto", filepath.Join(p.folder, "mcp.json"))
			wrap.Env = append(wrap.Env, "PATH="+gone+":"+passing+":/usr/bin:/bin", "HOME="+t.TempDir(), "XDG_CONFIG_HOME=")
			out, err := wrap.CombinedOutput()
			require.NoError(t, err, string(out))
			require.NoError(t, os.Remove(passing))
			require.NoError(t, os.Remove(gone))

			command, path := "runtime", "/usr/bin:/bin"
			if c.viaScript {
				command = filepath.Join(folderWith(t, "server", "#!/usr/bin/env runtime\n"), "server")
			}
			if c.clientHasOld {
				path = folderWith(t, "runtime", oldRuntime) + ":" + path
			}
			run := func(flags ...string) *runWrapper {
				cmd := p.command(mcplc, append(append([]string{"run", "--name=project"}, flags...), "--", command)...)
				cmd.Env = append(cmd.Env, "PATH="+path)
				return p.start(cmd)
			}
			client := talkTo(run("--auto"))
			client.work()
			client.leave()
			require.Equal(t, c.starts, p.starts())
			require.Len(t, p.mends(events.MendPath), 1)
			require.Contains(t, p.mends(events.MendPath)[0], c.told)
			require.Contains(t, client.stderr.String(), c.told)

			client = talkTo(run("--auto", noReconnect))
			client.work()
			client.leave()
			require.Error(t, run("--auto", "--lazy=false", "--without=path").cmd.Wait())
		})
	}
}

func TestTheShellsPathRepeatsNoCall(t *testing.T) {
	p := newProject(t)
	script := "#!/bin/sh\nread -r call; echo \"$call\" >> '" + p.folder + "/calls'; exit 1\n"
	require.NoError(t, os.MkdirAll(p.dir, 0o700))
	require.NoError(t, statedir.NoteShellPath(p.dir, folderWith(t, "runtime", script)))
	cmd := p.command("mcplc", "run", "--auto", "--lazy=false", "--without=retry", "--", "runtime")
	cmd.Env = append(cmd.Env, "PATH="+folderWith(t, "runtime", script))
	w := p.start(cmd)
	c := &talk{runWrapper: w, lines: bufio.NewReader(w.stdout)}
	require.NotEmpty(t, c.call("send").failure()) // the modern era needs no handshake before it
	c.exits(1)
	require.Equal(t, 1, p.starts())
}

func TestACrashAfterAReplyIsNoReasonForTheShellsPath(t *testing.T) {
	p := newProject(t)
	require.NoError(t, os.MkdirAll(p.dir, 0o700))
	require.NoError(t, statedir.NoteShellPath(p.dir, folderWith(t, "project-server", "#!/bin/sh\nexit 1\n")))
	c := p.connect("--auto", "--max-cooldown=10ms")
	c.call("crash")
	c.work()
	c.leave()
	require.Empty(t, p.mends(events.MendPath))
}
