package proc

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/windows"
	"pgregory.net/rapid"
)

func TestBatchLineSuitsBothReaders(t *testing.T) {
	piece := rapid.StringOf(rapid.RuneFrom([]rune("a \t\\&|<>()^!,é")))
	paired := rapid.Map(rapid.SliceOfN(piece, 1, 7), func(pieces []string) string {
		return strings.Join(pieces[:len(pieces)-1+len(pieces)%2], `"`)
	})
	rapid.Check(t, func(t *rapid.T) {
		args := rapid.SliceOf(paired).Draw(t, "args")
		line, err := batchLine("s.cmd", args)
		require.NoError(t, err)

		got, err := windows.DecomposeCommandLine(line)
		require.NoError(t, err)
		require.Equal(t, append([]string{"s.cmd"}, args...), got, line)

		stretches := strings.Split(line, `"`) // to cmd.exe, every other one is quoted
		require.Equal(t, 1, len(stretches)%2, line)
		for i := 0; i < len(stretches); i += 2 {
			require.False(t, strings.ContainsAny(stretches[i], "&|<>()^"), line)
		}
	})
}
