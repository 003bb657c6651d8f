package frames

import "time"

// LastUse is [Tracker.LastActivity], but zero until the client has sent a request.
func (t *Tracker) LastUse() time.Time {
	return read(t, func() time.Time {
		if t.lastRequest.IsZero() {
			return time.Time{}
		}
		return t.activity
	})
}
