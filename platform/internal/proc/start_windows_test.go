package proc

import (
	"os"
	"testing"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/windows"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/platform/internal/tree"
)

func TestAProcessIsInItsJobBeforeItRuns(t *testing.T) {
	for name, create := range map[string]func(launch, [3]windows.Handle, windows.Handle) (windows.ProcessInformation, error){
		"from birth": createSuspended, "assigned": createThenAssign,
	} {
		t.Run(name, func(t *testing.T) {
			var stdio [3]windows.Handle
			for i := range stdio {
				null, err := os.Open(os.DevNull)
				require.NoError(t, err)
				defer null.Close()
				stdio[i] = windows.Handle(null.Fd())
			}
			self, err := os.Executable()
			require.NoError(t, err)
			box := BoxName(events.InstanceID(uuid.NewString()))
			held, err := createJob(box)
			require.NoError(t, err)
			created, err := create(launch{path: self, text: "never-resumed -test.run=^$"}, stdio, held)
			require.NoError(t, err)
			defer closeHandle(created.Process)
			defer closeHandle(created.Thread)
			p, err := read(created.Process)
			require.NoError(t, err)

			members, err := Table.Box(box).Members()
			closeHandle(held)
			require.NoError(t, err)
			require.Equal(t, []int{p.PID}, members)
			require.NoError(t, tree.Await(t.Context(), Table, p.Identity))
		})
	}
}
