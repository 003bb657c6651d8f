package lifecycle

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestEvict(t *testing.T) {
	now := time.Unix(1e9, 0)
	used := func(ago time.Duration, change func(*Occupant)) Occupant {
		o := Occupant{Called: true, Use: Tick{LastUse: now.Add(-ago), LastRequest: now.Add(-ago)}}
		if change != nil {
			change(&o)
		}
		return o
	}
	waiting := func(o *Occupant) { o.Use.Waiting = true }
	for name, test := range map[string]struct {
		other Occupant
		goes  bool // in place of one that was used a second ago
	}{
		"used earlier":             {used(time.Minute, nil), true},
		"used later":               {used(0, nil), false},
		"busy":                     {used(time.Minute, func(o *Occupant) { o.Use.Busy = true }), false},
		"pinned":                   {used(time.Minute, func(o *Occupant) { o.Pinned = true }), false},
		"waiting for the person":   {used(time.Minute, waiting), false},
		"waiting for over an hour": {used(61*time.Minute, waiting), true},
		"telling of work":          {used(time.Minute, func(o *Occupant) { o.Use.LastWork = now.Add(-time.Second) }), false},
		"done with its work":       {used(time.Minute, func(o *Occupant) { o.Use.LastWork = now.Add(-workPause) }), true},
		"never called":             {used(time.Minute, func(o *Occupant) { o.Called = false }), true},
		"leaving":                  {used(0, func(o *Occupant) { o.Leaving = true }), true},
		"draining":                 {used(time.Minute, func(o *Occupant) { o.Leaving, o.Use.Busy = true, true }), false},
	} {
		assert.Equal(t, test.goes, Evict([]Occupant{used(time.Second, nil), test.other}, now) == 1, name)
	}
	assert.Equal(t, -1, Evict([]Occupant{used(0, func(o *Occupant) { o.Called = false })}, now), "its first call is yet to come")
	assert.Equal(t, 0, Evict([]Occupant{used(0, nil)}, now))
}
