package compat

import (
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/fixture"
)

func TestVersionsKeepEachOthersCatalogue(t *testing.T) {
	bothWays(t, func(t *testing.T, first, second version) {
		for _, v := range []version{first, second} {
			if !strings.Contains(v.output("run", "--help"), "--lazy") {
				t.Skip("this release has no catalogue")
			}
		}
		command, args := fixture.NewTree(t).Command(fixture.Polite)
		for _, v := range []version{first, second, first, second} {
			cmd := v.command(append([]string{"run", "--lazy", "--grace=1m", "--", command}, args...)...)
			stdin, err := cmd.StdinPipe()
			require.NoError(t, err)
			stdout, err := cmd.StdoutPipe()
			require.NoError(t, err)
			require.NoError(t, cmd.Start())
			require.NoError(t, fixture.NewClient(stdin, stdout).Initialize())
			_, err = io.WriteString(stdin, `{"jsonrpc":"2.0","method":"notifications/initialized"}`+"\n")
			require.NoError(t, err)
			require.True(t, fixture.Eventually(func() bool { return strings.Contains(v.output("catalogue"), "at its first call") }))
			require.NoError(t, stdin.Close())
			require.NoError(t, cmd.Wait())
		}
		require.Equal(t, 2, first.count(events.Spawned), "each version learns it once")
	})
}
