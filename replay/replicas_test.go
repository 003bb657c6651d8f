package replay

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/ptr"
	"github.com/mcplc/mcplc/internal/test/logtest"
	"github.com/mcplc/mcplc/internal/usage"
)

// replicaCopies writes three replicas: one whose server crashed, one whose gateway died later, and a quiet one.
func replicaCopies(t *testing.T) (paths []string) {
	early, late, quiet := newScript(""), newScript(""), newScript("")
	early.spawn("ann::notes").greet("1", mib).calls(3, "read", time.Millisecond, usage.OK).end(1)
	late.wait(time.Hour)
	late.spawn("ann::notes").greet("1", mib).calls(4, "read", time.Millisecond, usage.OK).stop(events.CauseIdle).end(0)
	search := late.spawn("bob::search").ready()
	late.crash(events.ActorKeeper)
	search.by(events.ActorKeeper).kill(events.SIGTERM, leader).after(grace).kill(events.SIGKILL, leader).reap()
	root := t.TempDir()
	for i, s := range []*script{early, late, quiet} {
		paths = append(paths, filepath.Join(root, []string{"early", "late", "quiet"}[i], "mcplc"))
		logtest.Write(t, paths[i], s.events...)
	}
	return paths
}

func textOf(t *testing.T, report interface{ WriteText(io.Writer) error }) string {
	var text strings.Builder
	require.NoError(t, report.WriteText(&text))
	return text.String()
}

func TestReplicasAreExplainedTogether(t *testing.T) {
	t.Parallel()
	paths := replicaCopies(t)
	x, err := ExplainReplicas(t.Context(), paths, Query{Zone: time.UTC})
	require.NoError(t, err)
	assert.Equal(t, "late", x.Accounts[0].Replica)
	text := textOf(t, x)
	assert.Regexp(t, `(?s)^Latest trouble on late: gateway died.*\nLatest trouble on early: ann/notes crashed.*\nNo trouble on record on quiet since`, text)
	assert.Contains(t, text, "\n  On late: bob/search ")
	assert.Regexp(t, `SERVER +REPLICA .*\nann/notes +early +1 +1 .*\nbob/search +late .*\nann/notes +late +1 +0 `, text)

	for _, q := range []Query{{Subject: "search"}, {Scope: ptr.To("bob")}} {
		x, err = ExplainReplicas(t.Context(), paths, q)
		require.NoError(t, err, "one replica knows it")
		assert.NotContains(t, textOf(t, x), "early")
	}
	x, err = ExplainReplicas(t.Context(), paths, Query{Subject: "serch"})
	require.ErrorContains(t, err, `late: the log has no server, instance or run "serch"`)
	assert.Nil(t, x)
}

func TestUsageIsSummedOverReplicas(t *testing.T) {
	t.Parallel()
	paths := replicaCopies(t)
	report, err := UsageReplicas(t.Context(), paths, Query{Subject: "notes"})
	require.NoError(t, err)
	calls := map[string]uint64{}
	for _, row := range report.Servers {
		calls[row.Replica] = row.Calls
	}
	assert.Equal(t, map[string]uint64{"early": 3, "late": 4}, calls)
	assert.Regexp(t, `\nread +7 `, textOf(t, report))

	report, err = UsageReplicas(t.Context(), paths, Query{Zone: time.UTC})
	require.NoError(t, err)
	text := textOf(t, report)
	assert.Contains(t, text, "Usage since 2026-03-01 03:00:00")
	assert.Regexp(t, `\nann/notes +2 +2 +7 `, text)
	assert.Regexp(t, `\nREPLICA .*\nearly +1 +1 +3 .*\nlate +2 +1 +4 .*\nquiet +0 +0 +0 `, text)
}

func TestABadReplicaIsNamed(t *testing.T) {
	t.Parallel()
	paths := replicaCopies(t)
	_, err := UsageReplicas(t.Context(), append(paths, paths[0]+string(filepath.Separator)), Query{})
	require.ErrorContains(t, err, "counted twice")

	require.NoError(t, os.WriteFile(filepath.Join(paths[0], "events.db"), []byte("cut short"), 0o600))
	for _, subject := range []string{"", "search"} {
		x, err := ExplainReplicas(t.Context(), paths, Query{Subject: subject})
		require.ErrorContains(t, err, "early: ")
		assert.Equal(t, "late", x.Accounts[0].Replica)
	}
}

func TestReplicasAreNamedByWhatDiffers(t *testing.T) {
	t.Parallel()
	for given, want := range map[string]string{"a b": "a b", "a/x b/x": "a b", "a/0 b/0 b/1": "a/0 b/0 b/1", "a a/b": "a a/b"} {
		root := t.TempDir()
		var paths []string
		for _, name := range strings.Fields(given) {
			paths = append(paths, filepath.Join(root, name))
			require.NoError(t, os.MkdirAll(filepath.Join(root, name), 0o700))
		}
		names, err := replicaNames(paths)
		require.NoError(t, err)
		assert.Equal(t, strings.Fields(want), names)
	}
}
