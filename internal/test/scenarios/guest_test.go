package scenarios

import (
	"context"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/internal/test/fixture"
	"github.com/mcplc/mcplc/internal/test/fixture/rig"
)

// A parent-death signal would fire here: a locked thread ends with its goroutine.
func TestAServerOutlivesTheThreadAndContextThatSpawnedIt(t *testing.T) {
	t.Parallel()
	withAndWithoutKeeper(t, func(t *testing.T, r *rig.Rig) {
		eng := r.Open()
		spec, _ := r.Spec(fixture.Polite)
		ctx, cancel := context.WithCancel(t.Context())
		var srv *engine.Server
		var err error
		var thread string
		together(1, func(int) {
			runtime.LockOSThread()
			thread, _ = os.Readlink("/proc/thread-self")
			srv, err = eng.Spawn(ctx, spec)
		})
		cancel()
		require.NoError(t, err)
		// The main thread is the one that Go never ends.
		if thread != "" && filepath.Base(thread) != strconv.Itoa(os.Getpid()) {
			r.Until("the thread has ended", func() bool {
				_, err := os.Stat("/proc/" + thread)
				return err != nil
			})
		}
		pid, err := r.Greet(srv).Call("pid", "")
		require.NoError(t, err)
		assert.Equal(t, strconv.Itoa(srv.PID()), pid)
	})
}
