package view

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestANarrowTableLosesEmptyColumnsFirstAndKeepsItsNote(t *testing.T) {
	for width, want := range map[int]string{0: "ID SCOPE PID CPU NOTE", 33: "ID SCOPE PID CPU NOTE", 32: "ID PID CPU NOTE", 25: "ID PID NOTE", 5: "ID NOTE"} {
		table := Fit([][]string{{"ID", "SCOPE", "PID", "CPU", "NOTE"}, {"a", "-", "-", "1s", "-"}, {"b", "-", "7", "-", "ünder way…."}}, width, "CPU", "PID")
		require.Equal(t, want, strings.Join(table[0], " "), "width %d", width)
		require.Equal(t, "ünder way….", table[2][len(table[0])-1])
	}
}
