package text

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestCount(t *testing.T) {
	require.Equal(t, "0 servers", Count(0, "server"))
	require.Equal(t, "1 process", Count(1, "process"))
	require.Equal(t, "2 processes", Count(2, "process"))
	require.Equal(t, "1200 running copies", Count(uint64(1200), "running copy"))
}

func TestDuration(t *testing.T) {
	for d, want := range map[time.Duration]string{
		0:                            "0s",
		time.Microsecond:             "under 1ms",
		12300 * time.Microsecond:     "12ms",
		1234 * time.Millisecond:      "1.2s",
		time.Minute:                  "1m",
		90 * time.Second:             "1m30s",
		time.Hour + 61*time.Second:   "1h1m",
		49*time.Hour + 2*time.Minute: "2d1h",
	} {
		require.Equal(t, want, Duration(d))
	}
}

func TestShortID(t *testing.T) {
	require.Equal(t, "0123abcd", ShortID("0123abcd-0000"))
	require.Equal(t, "abc", ShortID("abc"))
}
