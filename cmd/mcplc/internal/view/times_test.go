package view

import (
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func noonIn(t testing.TB, zone string) time.Time {
	t.Helper()
	loc, err := time.LoadLocation(zone)
	require.NoError(t, err)
	return time.Date(2026, 12, 25, 12, 0, 0, 0, loc)
}

func TestParse(t *testing.T) {
	now := noonIn(t, "Europe/Berlin")
	for text, want := range map[string]string{
		"10m":                          "2026-12-25T10:50:00Z",
		"2h ago":                       "2026-12-25T09:00:00Z",
		"3d":                           "2026-12-22T11:00:00Z",
		"1w1d12h":                      "2026-12-16T23:00:00Z",
		"1.5d":                         "2026-12-23T23:00:00Z",
		"now":                          "2026-12-25T11:00:00Z",
		"yesterday":                    "2026-12-23T23:00:00Z",
		"9:05":                         "2026-12-25T08:05:00Z",
		"14:05":                        "2026-12-24T13:05:00Z",
		"10:05:30 UTC":                 "2026-12-25T10:05:30Z",
		"2026-07-01":                   "2026-06-30T22:00:00Z",
		"2026-07-01 14:05":             "2026-07-01T12:05:00Z",
		"2026-07-01t14:05:06":          "2026-07-01T12:05:06Z",
		"2026-07-01T14:05:06.25-07:00": "2026-07-01T21:05:06.25Z",
		"2026-07-01 14:05:06.250 +04":  "2026-07-01T10:05:06.25Z",
		"2026-10-25 02:30 CEST":        "2026-10-25T00:30:00Z",
		"2026-10-25 02:30 CET":         "2026-10-25T01:30:00Z",
	} {
		got, err := ParseTime(text, now)
		if assert.NoError(t, err, text) {
			assert.Equal(t, want, got.UTC().Format(time.RFC3339Nano), text)
		}
	}
}

func TestParseNamesTheCause(t *testing.T) {
	now := noonIn(t, "Europe/Berlin")
	for text, want := range map[string]string{
		"2026-10-25 02:30":     "showed it twice; write 2026-10-25T02:30:00+02:00 or 2026-10-25T02:30:00+01:00",
		"2026-03-29 02:30":     "clocks went forward",
		"2026-03-01 02:30 PST": "PST is not this machine's time zone",
		"01/02/2026":           "day and month",
		"10":                   "write 10m, 10h or 10d",
		"2026-02-30":           "is not a time",
		"25:00":                "is not a time",
		"2026/03/01":           "is not a time",
		"-10m":                 "is not a time",
		"999999d":              "is not a time",
		"nand":                 "is not a time",
		"":                     "is not a time",
	} {
		_, err := ParseTime(text, now)
		assert.ErrorContains(t, err, want, text)
	}
}

func TestDayWithoutMidnight(t *testing.T) {
	got, err := ParseTime("2026-09-06", noonIn(t, "America/Santiago"))
	require.NoError(t, err)
	assert.Equal(t, "2026-09-06T01:00:00-03:00", got.Format(time.RFC3339))
}

func TestRange(t *testing.T) {
	now := noonIn(t, "UTC")
	from, to, err := ParseRange("09:00", "17:00", now)
	require.NoError(t, err)
	assert.Equal(t, 8*time.Hour, to.Sub(from))

	from, to, err = ParseRange("23:00", "01:00", now)
	require.NoError(t, err)
	assert.Equal(t, 2*time.Hour, to.Sub(from))

	_, _, err = ParseRange("1h", "2h", now)
	assert.EqualError(t, err, "--until (2026-12-25 10:00:00.000 UTC) is before --since (2026-12-25 11:00:00.000 UTC)")
}

func TestAPrintedTimeTakesInItsEvent(t *testing.T) {
	for _, zone := range []string{"UTC", "Europe/Berlin", "Asia/Dubai", "Asia/Kathmandu", "Pacific/Guam"} {
		now := noonIn(t, zone)
		event := now.Add(-time.Hour + 123456789)
		from, to, err := ParseRange(FormatTime(event, now.Location()), FormatTime(event, now.Location()), now)
		require.NoError(t, err, zone)
		assert.WithinRange(t, event, from, to, zone)
		assert.Less(t, to.Sub(from), time.Millisecond, zone)
	}
}

func FuzzRange(f *testing.F) {
	f.Add("3d", "14:05")
	f.Add("2026-10-25T02:30 CET", "2026-12-01 01:02:03.456+01:00")
	now := noonIn(f, "Europe/Berlin")
	f.Fuzz(func(t *testing.T, since, until string) {
		if from, to, err := ParseRange(since, until, now); err == nil && until != "" {
			assert.False(t, to.Before(from))
		}
	})
}
