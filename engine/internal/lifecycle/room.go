package lifecycle

import "time"

// Occupant is an instance that counts toward an engine's limit on servers.
type Occupant struct {
	Use Tick
	// Called is set once it has had a call, and Leaving once its end has begun.
	Called, Leaving bool
	// Pinned is set if its use cannot be judged: it is starting, or was adopted.
	Pinned bool
}

const (
	// firstCallWait is how long a server is left alone for the call that it was started for.
	firstCallWait = 500 * time.Millisecond
	// workPause is how long a server that works between requests may be silent.
	workPause = 5 * time.Second
)

// Evict returns the index of the occupant whose place a new server is to take, or -1 if it
// has to wait. That is one that is leaving anyway, or else the least recently used idle one.
func Evict(occupants []Occupant, now time.Time) int {
	chosen := -1
	for i, o := range occupants {
		if o.Leaving && !o.Use.Busy && !o.Pinned {
			return i
		}
		if o.idle(now) && (chosen < 0 || o.Use.LastUse.Before(occupants[chosen].Use.LastUse)) {
			chosen = i
		}
	}
	return chosen
}

func (o Occupant) idle(now time.Time) bool {
	use := o.Use
	working := use.Waiting || use.LastWork.After(use.LastUse) && now.Sub(use.LastWork) < workPause
	switch {
	case o.Pinned, o.Leaving, use.Busy, working && now.Sub(use.LastRequest) < workLimit:
		return false
	}
	return o.Called || now.Sub(use.LastUse) >= firstCallWait
}
