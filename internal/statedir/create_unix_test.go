//go:build unix

package statedir

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOnlyTheGroupIsTrustedOnRequest(t *testing.T) {
	t.Parallel()
	const stranger = 54321
	for name, c := range map[string]struct {
		uid, gid int
		mode     os.FileMode
		accepted bool
	}{
		"ours":                           {-1, -1, 0o770, true},
		"ours, given to a group":         {-1, stranger, 0o770 | os.ModeSetgid, true},
		"a volume's root":                {stranger, os.Getegid(), 0o775, true},
		"open to everyone":               {-1, -1, 0o777, false},
		"open to all but the group":      {-1, -1, 0o707, false},
		"another user's alone":           {stranger, os.Getegid(), 0o750, false},
		"another user's and its group's": {stranger, stranger, 0o770, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			if err := os.Chown(dir, c.uid, c.gid); err != nil {
				t.Skipf("cannot give a directory away: %v", err)
			}
			require.NoError(t, os.Chmod(dir, c.mode))
			refusal := Create(dir, false)
			require.Error(t, refusal)
			if c.accepted {
				require.ErrorContains(t, refusal, "MCPLC_TRUST_GROUP=1, which lets anyone in its group")
				require.NoError(t, Create(dir, true))
			} else {
				assert.NotContains(t, refusal.Error(), "MCPLC_TRUST_GROUP", "it would not help")
				require.Error(t, Create(dir, true))
			}
		})
	}
}
