package compat

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/fixture"
	"github.com/mcplc/mcplc/internal/test/fixture/rig"
	"github.com/mcplc/mcplc/internal/test/logtest"
)

func TestAReleaseLeavesASharedBackEndAlone(t *testing.T) {
	bothWays(t, func(t *testing.T, current, released version) {
		end := wrapper.disconnect
		if current.program != rig.CLI(t) {
			current, released, end = released, current, wrapper.kill
		}
		dir, err := os.MkdirTemp("", "mcplc") // short, as a socket's path must be
		require.NoError(t, err)
		defer os.RemoveAll(dir)
		socket, backEnd := filepath.Join(dir, "socket"), fixture.NewTree(t)
		program, args := backEnd.Command(fixture.Deaf, fixture.Listen(socket))
		server, serverArgs := fixture.NewTree(t).Command(fixture.Polite)
		script := "setsid -f '" + program + "' '" + strings.Join(args, "' '") + `' </dev/null; exec "$@"`
		w := current.start(append([]string{"run", "--name=shares", "--grace=200ms", "--", "sh", "-c", script, "sh", server}, serverArgs...))
		user, err := fixture.Connect(socket)
		require.NoError(t, err)
		backEnd.Await(1)
		end(w, t)
		logtest.Await(t, current.dir, func(e events.Event) bool { return e.Shares() })

		assert.Empty(t, released.ps().Orphans)
		released.output("reap")
		released.run("shares", fixture.Polite).disconnect(t)
		assert.Len(t, backEnd.Alive(), 1)
		assert.Regexp(t, `shares +- +shared`, current.output("ps"))

		require.NoError(t, user.Close())
		logtest.Await(t, current.dir, func(e events.Event) bool { return e.Kind == events.SharedEnded })
		assert.Empty(t, backEnd.Alive())
		assert.Empty(t, current.ps().Shared)
		released.output("explain")
	})
}
