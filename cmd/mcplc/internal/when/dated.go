package when

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// dated reads s, a date with an optional time of day and zone, in upper case.
// Errors quote text, which is what the person typed.
func dated(text, s string, zone *time.Location) (time.Time, error) {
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
	return time.Time{}, fmt.Errorf("%q is not a time; write it like %s", text, Forms)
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
