package compat

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/fixture"
	"github.com/mcplc/mcplc/internal/test/fixture/rig"
)

// fakeNpx chooses the program env for any package.
const fakeNpx = `#!/bin/sh
for word; do
	case $word in --script-shell=*) shell=${word#*=} ;; esac
done
npm_node_execpath=$HOME/node exec "$shell" -c "env $word"
`

func TestAReleaseReadsAStartWithoutNpx(t *testing.T) {
	program := release(t)
	home := fixture.LockDir(t)
	t.Setenv("PATH", home+":"+os.Getenv("PATH"))
	require.NoError(t, os.WriteFile(filepath.Join(home, "npx-cli.js"), []byte(fakeNpx), 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(home, "node"), nil, 0o700))
	require.NoError(t, os.Symlink("npx-cli.js", filepath.Join(home, "npx")))
	released := version{t, program, home, filepath.Join(home, "state")}
	current := version{t, rig.CLI(t), home, released.dir}

	tree := fixture.NewTree(t)
	command, args := tree.Command(fixture.Polite)
	w := current.start(append([]string{"run", "--auto", "--name=a", "--", "npx", "a@1.0.0", command}, args...))
	w.tree = tree
	w.disconnect(t)
	require.Contains(t, current.output("log", "--json"), `"package":{"name":"a"`)
	require.Equal(t, 2, released.count(events.SpawnRequested))
	require.Contains(t, released.output("explain", "a"), "npx a@1.0.0")
	requireNothingLeft(t, current, released)
}
