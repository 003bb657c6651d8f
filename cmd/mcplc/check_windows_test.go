package main

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/cmd/mcplc/internal/check"
	"github.com/mcplc/mcplc/internal/test/fixture"
)

func TestCheckBlamesNoServerForSignalsThatWindowsLacks(t *testing.T) {
	for shape, want := range map[fixture.Shape][]check.Kind{
		fixture.Polite: nil,
		fixture.Deaf:   {check.IgnoresStdin},
		fixture.Daemon: {check.Leaks},
	} {
		t.Run(string(shape), func(t *testing.T) {
			t.Parallel()
			site := newRunSite(t)
			command, args := site.tree.Command(shape)
			out, _ := site.command("mcplc.exe", append([]string{"check", "--json", "--grace=3s", "--", command}, args...)...).Output()
			assert.Empty(t, site.tree.Alive())

			var reports []check.Report
			require.NoError(t, json.Unmarshal(out, &reports))
			require.Len(t, reports, 1)
			var kinds []check.Kind
			for _, finding := range reports[0].Findings {
				kinds = append(kinds, finding.Kind)
			}
			assert.Equal(t, want, kinds)
			assert.Equal(t, shape.Size(), reports[0].Processes)
		})
	}
}
