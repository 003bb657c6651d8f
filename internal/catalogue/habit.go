package catalogue

import (
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/mcplc/mcplc/platform"
)

const (
	// reconnectWithin is how soon after the last session's end a new one counts as a reconnect.
	reconnectWithin = 2 * time.Minute
	// After maxFruitless checks that found nothing there is none for checkPause, so that a
	// script which runs one session after another stays cheap.
	maxFruitless, checkPause = 2, 10 * time.Minute
	// recheckAfter is the age from which an entry is checked.
	recheckAfter = 24 * time.Hour
)

// habit is how one client has used one server in one folder. It is one small file.
type habit struct {
	// Sessions counts them. Bit n of Called is set if the server was called n sessions before the latest.
	Sessions int
	Called   uint8
	// Began, Owner and ClientPID are of the latest to begin, and Ended is of the latest to end.
	Began, Ended     time.Time
	Owner, ClientPID int
	// Fruitless counts the reconnects in a row that have asked the server in vain, up to Checked.
	Fruitless          int
	Checked, Rechecked time.Time
	// Start is how long the server last took from its start to its lists.
	Start time.Duration
}

// follows reports whether a session that begins now is a reconnect. A wrapper that was killed has
// noted no end. That was just now if its client is still the same process, or if it began just now.
func (h *habit) follows(clientPID int) bool {
	if time.Since(h.Ended).Abs() < reconnectWithin {
		return true
	}
	if !h.Ended.Before(h.Began) || time.Since(h.Began).Abs() >= reconnectWithin && (clientPID == 0 || clientPID != h.ClientPID) {
		return false
	}
	owner, err := platform.Lookup(platform.Local(), h.Owner)
	return err != nil || owner.Ended
}

// Visit is one session's part in the habit of its client. It is safe for concurrent use.
type Visit struct {
	// Reconnect is set if the last session has just ended, and Favourite if the server was called
	// in each of the last two.
	Reconnect, Favourite bool
	// Start is how long the server last took from its start to its lists, or zero.
	Start time.Duration

	catalogue *Catalogue
	client    string
	clientPID int

	mu     sync.Mutex
	number int // zero until it is on record, which the first session of a state directory is not at once
}

// Visit notes that a session of a client begins. The name and the pid are those of its program.
func (c *Catalogue) Visit(client string, clientPID int) *Visit {
	v := &Visit{catalogue: c, client: client, clientPID: clientPID}
	v.change(func(h habit) {
		v.Reconnect, v.Favourite, v.Start = h.follows(clientPID), h.Called&3 == 3, h.Start
	}, func(*habit) {})
	return v
}

// change edits the habit. Before, if it is set, first sees the habit without this session.
func (v *Visit) change(before func(habit), edit func(*habit)) {
	c := v.catalogue
	d := openDisk(c.dir)
	defer d.account(maxBytes)
	c.mu.Lock()
	folder := c.seen.dir
	c.mu.Unlock()
	v.mu.Lock()
	defer v.mu.Unlock()
	file := d.name(habitsFolder, fmt.Sprintf("%q %q %q", c.factsFile(d), v.client, folder))
	_ = update(d, file, func(h *habit) error { // a habit that is lost costs a start, or saves one
		if before != nil {
			before(*h)
		}
		if v.number == 0 {
			h.Sessions, h.Called = h.Sessions+1, h.Called<<1
			h.Began, h.Owner, h.ClientPID = time.Now(), os.Getpid(), v.clientPID
			v.number = h.Sessions
		}
		edit(h)
		return nil
	})
}

// Called notes that the session has called the server.
func (v *Visit) Called() {
	v.change(nil, func(h *habit) { h.Called |= 1 << max(0, h.Sessions-v.number) })
}

// End notes that the client is done with the session.
func (v *Visit) End() { v.change(nil, func(h *habit) { h.Ended = time.Now() }) }

// Learned notes how long a start took, and whether the server's answers had changed.
func (v *Visit) Learned(took time.Duration, changed bool) {
	v.change(nil, func(h *habit) {
		h.Start = took
		if changed {
			h.Fruitless = 0
		}
	})
}

// ClaimCheck reports whether a reconnect is to ask the server. That counts as in vain until
// [Visit.Learned] says otherwise.
func (v *Visit) ClaimCheck() (due bool) {
	v.change(nil, func(h *habit) {
		if time.Since(h.Checked).Abs() >= checkPause {
			h.Fruitless = 0
		}
		due = h.Fruitless < maxFruitless
		if due {
			h.Fruitless, h.Checked = h.Fruitless+1, time.Now()
		}
	})
	return due
}

// ClaimRecheck reports whether this is the one session that is to check an old entry.
func (v *Visit) ClaimRecheck(entry Entry) (due bool) {
	if entry.Learned.IsZero() || time.Since(entry.Learned) < recheckAfter {
		return false
	}
	v.change(nil, func(h *habit) {
		due = time.Since(h.Rechecked).Abs() >= checkPause
		if due {
			h.Rechecked = time.Now()
		}
	})
	return due
}
