package archive

import (
	"archive/tar"
	"compress/gzip"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/logtest"
	"github.com/mcplc/mcplc/replay"
)

func unzip(t *testing.T, name string) io.Reader {
	file, err := os.Open(filepath.Join("testdata", name))
	require.NoError(t, err)
	t.Cleanup(func() { file.Close() })
	r, err := gzip.NewReader(file)
	require.NoError(t, err)
	return r
}

// format1 returns a state directory with a copy of the log, which is verified now and at the end.
func format1(t *testing.T) string {
	if binary.NativeEndian.Uint16([]byte{1, 0}) != 1 {
		t.Skip("the log was written on a little-endian machine")
	}
	dir := filepath.Join(t.TempDir(), "state")
	require.NoError(t, os.Mkdir(dir, 0o700))
	files := tar.NewReader(unzip(t, "format1.tar.gz"))
	for {
		header, err := files.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		require.NoError(t, err)
		data, err := io.ReadAll(files)
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(filepath.Join(dir, filepath.Base(header.Name)), data, 0o600))
	}
	logtest.Verify(t, dir)
	t.Cleanup(func() { logtest.Verify(t, dir) })
	return dir
}

func TestEveryEventOfFormat1DecodesAsRecorded(t *testing.T) {
	recorded, err := io.ReadAll(unzip(t, "format1.jsonl.gz"))
	require.NoError(t, err)
	lines := strings.Split(strings.TrimSpace(string(recorded)), "\n")
	all := logtest.Events(t, format1(t))
	require.Len(t, all, len(lines))
	kinds := map[events.Kind]bool{}
	for i, e := range all {
		require.True(t, e.Kind.Known(), e.Kind)
		kinds[e.Kind] = true
		decoded, err := json.Marshal(e)
		require.NoError(t, err)
		require.JSONEq(t, lines[i], string(decoded))
	}
	require.Len(t, kinds, 23, "every kind that format 1 began with")
}

// The log holds every field but this, which takes a cgroup with the memory controller.
func TestFormat1MarksAnOOMKillInField30(t *testing.T) {
	var e events.Event
	require.NoError(t, events.Decode([]byte("\xa2\x03\x66exited\x18\x1e\xf5"), &e))
	require.True(t, e.OOM)
}

func TestFormat1ReplaysWithAndWithoutItsRotatedFiles(t *testing.T) {
	dir := format1(t)
	for _, path := range []string{dir, filepath.Join(dir, "events.db")} {
		m, err := replay.At(t.Context(), path, replay.Point{})
		require.NoError(t, err)
		require.Len(t, m.Active, 1)
		require.Equal(t, "memory", m.Active[0].Server)
		require.Empty(t, m.Orphans)
		require.NotEmpty(t, m.Cooldowns)
	}
}

func TestFormat1IsExplained(t *testing.T) {
	x, err := replay.Explain(t.Context(), format1(t), replay.Query{})
	require.NoError(t, err)
	outcomes := map[string]replay.Outcome{}
	for _, server := range x.Servers {
		outcomes[server.Server] = server.Outcome
	}
	require.Equal(t, map[string]replay.Outcome{
		"files": "closed_by_client", "stubborn": "closed_by_client", "login": "closed_by_client",
		"editor": "closed_by_client", "verbose": "closed_by_client", "search": "stopped",
		"confined": "closed_by_client", "boxed": "closed_by_client", "foreign": "closed_by_client", "scarred": "closed_by_client",
		"missing": "start_failed", "silent": "failed", "db": "crashed", "browser": "crashed",
		"indexer": "owner_died", "legacy": "owner_died", "notes": "owner_died", "memory": "running",
	}, outcomes)
	for _, p := range x.Patterns {
		if p.Server == "legacy" { // which was adopted, so nothing is known of its stdin
			require.EqualValues(t, "no_keeper", p.Kind)
		}
	}
	require.NoError(t, x.WriteText(io.Discard))
	require.NoError(t, x.WriteHTML(t.Context(), io.Discard))
}

func TestAnEngineGoesOnFromFormat1AndSignalsNothing(t *testing.T) {
	dir := format1(t)
	before := logtest.Events(t, dir)
	eng, err := engine.Open(t.Context(), engine.Options{Dir: dir})
	require.NoError(t, err)
	require.NoError(t, eng.Close())

	after := logtest.Events(t, dir)
	require.Equal(t, before, after[:len(before)])
	var added []events.Kind
	for _, e := range after[len(before):] {
		if e.Kind != events.CooldownCleared { // an engine forgets failures once they are a week old
			added = append(added, e.Kind)
		}
	}
	// The instance that is still open belongs to another host.
	require.Equal(t, []events.Kind{events.RunStarted, events.RunEnded}, added)
}
