package view

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// TimeForms lists what [ParseTime] reads, for help texts and errors.
const TimeForms = "10m, 2h, 3d, 14:05, 2026-03-01, '2026-03-01 14:05' or 2026-03-01T14:05:00Z"

// ParseTime reads a time. One without a zone is in now's, a length of time counts back
// from now, a date is its first moment, and a time of day is the latest that has come.
func ParseTime(text string, now time.Time) (time.Time, error) {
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
		today, err := parseDate(text, now.Format(time.DateOnly)+" "+s, now.Location())
		if err != nil || !today.After(now) {
			return today, err
		}
		s = now.AddDate(0, 0, -1).Format(time.DateOnly) + " " + s
	}
	return parseDate(text, s, now.Location())
}

// ParseEnd reads the time up to which something is wanted. Milliseconds, as the log
// prints them, take in their whole millisecond, so that an event's printed time
// includes that event.
func ParseEnd(text string, now time.Time) (time.Time, error) {
	t, err := ParseTime(text, now)
	_, fraction, _ := strings.Cut(text, ".")
	if strings.Contains(text, ":") && len(fraction)-len(strings.TrimLeft(fraction, digits)) == 3 {
		t = t.Add(time.Millisecond - 1)
	}
	return t, err
}

// ParseRange reads the values of --since and --until. An empty one gives the zero time.
func ParseRange(since, until string, now time.Time) (from, to time.Time, err error) {
	if since != "" {
		from, err = ParseTime(since, now)
		if err != nil {
			return from, to, fmt.Errorf("--since: %w", err)
		}
	}
	if until == "" {
		return from, to, nil
	}
	to, err = ParseEnd(until, now)
	if err == nil && to.Before(from) && timeOfDay(until) { // as in 09:00 to 17:00, asked at noon
		to, err = ParseEnd(until, now.AddDate(0, 0, 1))
	}
	if err != nil {
		return from, to, fmt.Errorf("--until: %w", err)
	}
	if to.Before(from) {
		return from, to, fmt.Errorf("--until (%s) is before --since (%s)", FormatTime(to, now.Location()), FormatTime(from, now.Location()))
	}
	return from, to, nil
}

// FormatTime writes a time in a form that names its zone and that [ParseTime] reads.
func FormatTime(t time.Time, zone *time.Location) string {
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

// parseDate reads s, a date with an optional time of day and zone, in upper case.
// Errors quote text, which is what the person typed.
func parseDate(text, s string, zone *time.Location) (time.Time, error) {
	if n := len(time.DateOnly); len(s) > n && s[n] == 'T' {
		s = s[:n] + " " + s[n+1:]
	}
	var name string // of a zone, as in "CET"
	if i := strings.LastIndexByte(s, ' '); i > 0 && s[i+1] >= 'A' && s[i+1] <= 'Z' {
		s, name = s[:i], s[i+1:]
	}
	for _, layout := range []string{time.DateOnly, "2006-01-02 15:04", time.DateTime} {
		if wall, err := time.Parse(layout, s); err == nil {
			return place(text, wall, name, zone)
		}
		for _, offset := range []string{"Z07:00", "Z0700", "Z07", " Z07:00", " Z0700", " Z07"} {
			if t, err := time.Parse(layout+offset, s); err == nil && layout != time.DateOnly && name == "" {
				return t, nil
			}
		}
	}
	switch {
	case s != "" && strings.Trim(s, digits) == "":
		return time.Time{}, fmt.Errorf("%q is ambiguous without a unit; write %[2]sm, %[2]sh or %[2]sd", text, s)
	case strings.Contains(s[:min(3, len(s))], "/"):
		return time.Time{}, fmt.Errorf("%q is ambiguous, since day and month can be in either order; write the date as YYYY-MM-DD", text)
	}
	return time.Time{}, fmt.Errorf("%q is not a time; write it like %s", text, TimeForms)
}

// place finds the moment at which the clocks of zone showed wall. The time package
// would silently pick one where they showed it twice or never.
func place(text string, wall time.Time, name string, zone *time.Location) (time.Time, error) {
	if name == "UTC" || name == "GMT" || name == "Z" {
		return wall, nil
	}
	var moments []time.Time
	for _, days := range []int{-1, 1} {
		abbreviation, offset := wall.AddDate(0, 0, days).In(zone).Zone()
		t := wall.Add(-time.Duration(offset) * time.Second).In(zone)
		if _, there := t.Zone(); there == offset && (name == "" || strings.EqualFold(name, abbreviation)) && !slices.ContainsFunc(moments, t.Equal) {
			moments = append(moments, t)
		}
	}
	switch {
	case len(moments) == 1:
		return moments[0], nil
	case len(moments) == 2:
		return time.Time{}, fmt.Errorf("%q is ambiguous, since the clocks went back and showed it twice; write %s or %s",
			text, moments[0].Format(time.RFC3339), moments[1].Format(time.RFC3339))
	case name != "":
		return time.Time{}, fmt.Errorf("%q is ambiguous: %s is not this machine's time zone at that time; write a 24-hour time with UTC or an offset such as +01:00", text, name)
	case !strings.Contains(text, ":"): // a day whose midnight was skipped begins with the change
		_, change := wall.AddDate(0, 0, -1).In(zone).ZoneBounds()
		return change, nil
	}
	return time.Time{}, fmt.Errorf("%q does not exist in this time zone, since the clocks went forward past it; add UTC or an offset such as +01:00", text)
}
