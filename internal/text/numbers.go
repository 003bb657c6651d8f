package text

import (
	"fmt"
	"time"

	"github.com/dustin/go-humanize/english"
)

// Count writes "1 process" or "2 processes". The noun must have a regular plural.
func Count[T int | uint64](n T, noun string) string {
	if n != 1 {
		noun = english.PluralWord(2, noun, "")
	}
	return fmt.Sprint(n, " ", noun)
}

// Duration writes a length of time with about two digits of precision.
func Duration(d time.Duration) string {
	const day = 24 * time.Hour
	two := func(big, small time.Duration, bigUnit, smallUnit string) string {
		d := d.Round(small)
		if d%big == 0 {
			return fmt.Sprintf("%d%s", d/big, bigUnit)
		}
		return fmt.Sprintf("%d%s%d%s", d/big, bigUnit, d%big/small, smallUnit)
	}
	switch {
	case d == 0:
		return "0s"
	case d < time.Millisecond:
		return "under 1ms"
	case d < time.Second:
		return d.Round(time.Millisecond).String()
	case d < time.Minute-time.Second:
		return d.Round(100 * time.Millisecond).String()
	case d < time.Hour-time.Second:
		return two(time.Minute, time.Second, "m", "s")
	case d < day-time.Minute:
		return two(time.Hour, time.Minute, "h", "m")
	}
	return two(day, time.Hour, "d", "h")
}

// Latency is [Duration] for a call, which may well take less than a millisecond.
func Latency(d time.Duration) string {
	if d > 0 && d < 10*time.Millisecond {
		return fmt.Sprintf("%.2gms", max(0.01, min(9.9, d.Seconds()*1000)))
	}
	return Duration(d)
}

// ShortID shortens a UUID to a prefix that commands accept in its place.
func ShortID[T ~string](id T) string { return string(id[:min(8, len(id))]) }
