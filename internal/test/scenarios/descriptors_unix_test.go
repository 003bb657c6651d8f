//go:build unix

package scenarios

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/fixture"
	"github.com/mcplc/mcplc/internal/test/fixture/owner"
	"github.com/mcplc/mcplc/internal/test/fixture/rig"
)

func TestAServerGetsTheDescriptorsThatItsOwnerInheritedAndNoOthers(t *testing.T) {
	t.Parallel()
	for _, inherited := range [][]int{{}, {3}, {4, 6}, {3, 4, 5, 6, 7, 8}} {
		t.Run(fmt.Sprint(inherited), func(t *testing.T) {
			t.Parallel()
			withAndWithoutKeeper(t, func(t *testing.T, r *rig.Rig) {
				dir := t.TempDir()
				host := exec.Command(fixture.Executable(), owner.Arg)
				host.ExtraFiles = make([]*os.File, 7) // what is left nil is closed
				want := ""
				for _, fd := range inherited {
					name := filepath.Join(dir, fmt.Sprint(fd))
					require.NoError(t, os.WriteFile(name, fmt.Appendln(nil, "token", fd), 0o600))
					file, err := os.Open(name)
					require.NoError(t, err)
					defer file.Close()
					host.ExtraFiles[fd-3] = file
					want += fmt.Sprintf("%d: token %[1]d\n", fd)
				}
				o := owner.StartWith(t, host, r.Options)

				id := o.MustSpawn(inShell(`exec >found; for fd in 3 4 5 6 7 8 9; do
					if (: <&$fd); then read line <&$fd; echo "$fd: $line"; fi
				done`, engine.Spec{Name: "reader", Dir: dir})).ID

				r.Await(id, events.Reaped)
				found, err := os.ReadFile(filepath.Join(dir, "found"))
				require.NoError(t, err)
				assert.Equal(t, want, string(found))
				assert.Equal(t, r.Options.NoKeeper, r.Await(id, events.Spawned).Containment == events.ContainedByNothing)
			})
		})
	}
}
