package scenarios

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/fixture"
	"github.com/mcplc/mcplc/internal/test/fixture/owner"
	"github.com/mcplc/mcplc/projector"
	"github.com/mcplc/mcplc/store"
)

// disk is an ext4 file system in a file of the test's own.
type disk struct {
	t          *testing.T
	image, dir string
}

// privateDisk runs the test again in private namespaces. It returns nil unless this is that run.
func privateDisk(t *testing.T) *disk {
	if os.Getenv("MCPLC_TEST_POWER_CUT") == "" {
		t.Skip("set MCPLC_TEST_POWER_CUT=1, as .ci/run does")
	}
	if os.Geteuid() != 0 {
		t.Skip("a loop mount needs root")
	}
	if !fixture.InNamespace(t) {
		return nil
	}
	d := &disk{t, filepath.Join(t.TempDir(), "image"), t.TempDir()}
	out, err := exec.Command("mkfs.ext4", "-q", "-b", "4096", d.image, "128M").CombinedOutput()
	require.NoError(t, err, string(out))
	if err := d.mount(); err != nil {
		t.Skipf("cannot mount a loop device: %v", err)
	}
	t.Cleanup(d.unmount)
	return d
}

func (d *disk) mount() error {
	if out, err := exec.Command("mount", "-o", "loop", d.image, d.dir).CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, out)
	}
	return nil
}

func (d *disk) unmount() {
	require.True(d.t, fixture.Eventually(func() bool { return syscall.Unmount(d.dir, 0) == nil }), "the disk stays busy")
}

// cutPower drops all that the file system has not made durable, and fails every later write.
func (d *disk) cutPower() error {
	const shutdown, noLogFlush = 0x8004587d, 2 // EXT4_IOC_SHUTDOWN, EXT4_GOING_FLAGS_NOLOGFLUSH
	root, err := os.Open(d.dir)
	if err != nil {
		return err
	}
	defer root.Close()
	return unix.IoctlSetPointerInt(int(root.Fd()), shutdown, noLogFlush)
}

func TestAPowerCutLosesNoStart(t *testing.T) {
	d := privateDisk(t)
	if d == nil {
		return
	}
	const history = 256 << 10
	// Every few of these intents rotate the log.
	spec := engine.Spec{Name: "cut", Command: "sh", Args: append([]string{"-c", "read line"}, slices.Repeat([]string{strings.Repeat("x", 1000)}, 12)...)}
	for round := range 40 {
		options := engine.Options{Dir: filepath.Join(d.dir, fmt.Sprint(round)), History: history, NoKeeper: true, NoCgroup: true}
		unsynced := filepath.Join(d.dir, fmt.Sprint("unsynced", round))
		require.NoError(t, os.WriteFile(unsynced, []byte("lost"), 0o600))
		o := owner.Start(t, options)
		var started []events.InstanceID
		for range 1 + round/4 {
			started = append(started, o.MustSpawn(spec).ID)
		}
		cut := make(chan error, 1)
		time.AfterFunc(rand.N(time.Duration(1+round)*time.Millisecond), func() { cut <- d.cutPower() })
		for in, err := o.Spawn(spec); err == nil; in, err = o.Spawn(spec) {
			started = append(started, in.ID)
		}
		require.NoError(t, <-cut)
		o.Kill()
		d.unmount()
		require.NoError(t, d.mount())
		content, _ := os.ReadFile(unsynced)
		require.Empty(t, content, "the cut lost nothing at all")

		for file, size := range map[string]int{"fingerprint.key": 32, "history.size": len(fmt.Sprintln(history))} {
			if content, err := os.ReadFile(filepath.Join(options.Dir, file)); !errors.Is(err, fs.ErrNotExist) {
				assert.Len(t, content, size, "round %d: %s", round, file)
			}
		}
		report, err := store.Verify(t.Context(), options.Dir, func() store.Projection { return new(projector.Ledgers) })
		require.NoError(t, err)
		require.Empty(t, report.Problems, "round %d", round)
		ledgers := ledgersOf(t, options.Dir)
		for _, id := range started {
			_, listed := ledgers.Instance(id)
			require.True(t, listed, "round %d lost a server that was started", round)
		}

		require.NoError(t, owner.Start(t, options).Close())
		view := ledgersOf(t, options.Dir).View()
		require.Empty(t, slices.Concat(view.Active, view.Orphans), "round %d", round)
		require.NoError(t, os.RemoveAll(options.Dir))
	}
}

func ledgersOf(t *testing.T, dir string) *projector.Ledgers {
	reader, err := store.NewReader(dir)
	require.NoError(t, err)
	ledgers := new(projector.Ledgers)
	require.NoError(t, reader.Load(t.Context(), ledgers, 0))
	return ledgers
}
