// Package when reads the times that people type on a command line.
package when

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

// Forms lists what [Parse] reads, for help texts and errors.
const Forms = "10m, 2h, 3d, 14:05, 2026-03-01, '2026-03-01 14:05' or 2026-03-01T14:05:00Z"

// Parse reads a time. One without a zone is in now's, a length of time counts back
// from now, a date is its first moment, and a time of day is the latest that has come.
func Parse(text string, now time.Time) (time.Time, error) {
	s := strings.ToUpper(strings.Join(strings.Fields(text), " "))
	switch s {
	case "NOW":
		return now, nil
	case "TODAY":
		s = now.Format(time.DateOnly)
	case "YESTERDAY":
		s = now.AddDate(0, 0, -1).Format(time.DateOnly)
	}
	if back, ok := length(strings.ToLower(strings.TrimSuffix(s, " AGO"))); ok {
		return now.Add(-back), nil
	}
	if timeOfDay(s) {
		today, err := dated(text, now.Format(time.DateOnly)+" "+s, now.Location())
		if err != nil || !today.After(now) {
			return today, err
		}
		s = now.AddDate(0, 0, -1).Format(time.DateOnly) + " " + s
	}
	return dated(text, s, now.Location())
}

// End reads the time up to which something is wanted. Milliseconds, as the log
// prints them, take in their whole millisecond, so that an event's printed time
// includes that event.
func End(text string, now time.Time) (time.Time, error) {
	t, err := Parse(text, now)
	_, fraction, _ := strings.Cut(text, ".")
	if strings.Contains(text, ":") && len(fraction)-len(strings.TrimLeft(fraction, digits)) == 3 {
		t = t.Add(time.Millisecond - 1)
	}
	return t, err
}

// Range reads the values of --since and --until. An empty one gives the zero time.
func Range(since, until string, now time.Time) (from, to time.Time, err error) {
	if since != "" {
		if from, err = Parse(since, now); err != nil {
			return from, to, fmt.Errorf("--since: %w", err)
		}
	}
	if until == "" {
		return from, to, nil
	}
	to, err = End(until, now)
	if err == nil && to.Before(from) && timeOfDay(until) { // as in 09:00 to 17:00, asked at noon
		to, err = End(until, now.AddDate(0, 0, 1))
	}
	if err != nil {
		return from, to, fmt.Errorf("--until: %w", err)
	}
	if to.Before(from) {
		return from, to, fmt.Errorf("--until (%s) is before --since (%s)", Format(to, now.Location()), Format(from, now.Location()))
	}
	return from, to, nil
}

// Format writes a time in a form that names its zone and that [Parse] reads.
func Format(t time.Time, zone *time.Location) string {
	return t.In(zone).Format("2006-01-02 15:04:05.000 MST")
}

const digits = "0123456789"

func timeOfDay(s string) bool {
	colon := strings.IndexByte(s, ':')
	return colon == 1 || colon == 2
}

// length reads a length of time as Go does, with weeks and days in front.
func length(s string) (time.Duration, bool) {
	if s == "" || s == "0" || strings.ContainsAny(s, "+-") {
		return 0, false
	}
	var days float64
	for _, unit := range []struct {
		letter string
		days   float64
	}{{"w", 7}, {"d", 1}} {
		if count, rest, found := strings.Cut(s, unit.letter); found {
			n, err := strconv.ParseFloat(count, 64)
			if err != nil || strings.Trim(count, digits+".") != "" {
				return 0, false
			}
			days, s = days+n*unit.days, rest
		}
	}
	rest, err := time.ParseDuration("0s" + s)
	whole := days * float64(24*time.Hour)
	return time.Duration(whole) + rest, err == nil && whole+float64(rest) < math.MaxInt64
}
