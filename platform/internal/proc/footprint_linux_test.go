package proc

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/mcplc/mcplc/platform/internal/tree"
)

func TestAFootprintCountsASharedPageOnce(t *testing.T) {
	const size, mappings = 32 << 20, 4
	file, err := os.Create(filepath.Join(t.TempDir(), "pages"))
	require.NoError(t, err)
	defer file.Close()
	require.NoError(t, file.Truncate(size))
	for range mappings {
		pages, err := unix.Mmap(int(file.Fd()), 0, size, unix.PROT_READ, unix.MAP_SHARED|unix.MAP_POPULATE)
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, unix.Munmap(pages)) })
	}
	self, err := tree.Lookup(Table, os.Getpid())
	require.NoError(t, err)
	footprint := tree.Members{{Info: self}}.Footprint(Table)
	require.Greater(t, footprint, uint64(size))
	require.Less(t, footprint, self.Memory-(mappings-2)*size)
}
