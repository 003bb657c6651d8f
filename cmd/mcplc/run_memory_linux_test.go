package main

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/fixture"
)

func init() {
	programs["own-pages"] = func() { holdPages(false) }
	programs["same-pages"] = func() { holdPages(true) }
}

// holdPages adds 256 MiB to its resident size, and then reports to the directory in its
// argument. With same, that is 8 MiB mapped over and over.
func holdPages(same bool) {
	const size, mappings = 8 << 20, 32
	fixture.SelfDestruct()
	fd, flags := -1, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS
	if same {
		var err error
		fd, err = unix.MemfdCreate("pages", 0)
		fixture.Must(err)
		fixture.Must(unix.Ftruncate(fd, size))
		flags = unix.MAP_SHARED
	}
	for range mappings {
		_, err := unix.Mmap(fd, 0, size, unix.PROT_READ|unix.PROT_WRITE, flags|unix.MAP_POPULATE)
		fixture.Must(err)
	}
	fixture.Join(os.Args[1], fixture.Child)
	time.Sleep(time.Hour)
}

func TestAMemoryLimitCountsOnlyWhatAStopWouldFree(t *testing.T) {
	t.Parallel()
	for name, child := range map[string]string{"a spared process": "own-pages", "pages that are mapped many times": "same-pages"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newRunSite(t)
			w := s.start(s.command("mcplc", "run", "--max-memory=200MiB", "--grace=100ms", "--spare=own-pages", "--no-cgroup", "--",
				"sh", "-c", `"$@" >/dev/null 2>&1 & exec limits-server`, "sh", child, s.tree.Dir)).greeted()
			s.tree.Await(1)

			time.Sleep(2 * time.Second) // three measurements; what must not happen has no condition to wait for
			require.Empty(t, s.events(events.StopRequested))

			_, err := w.Call("grow", "")
			require.ErrorContains(t, err, "over its memory limit of 200 MiB", "the limit was in force")
			_ = w.cmd.Wait()
		})
	}
}
