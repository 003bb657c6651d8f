package statedir

import (
	"golang.org/x/sys/windows"

	"github.com/mcplc/mcplc/events"
)

// A bell is global, so that it can be rung from another logon session, such as ssh's. For an
// event that takes no privilege. An earlier version's bell is local.
const global, local = `Global`, `Local`

func eventName(namespace string, run events.RunID) (*uint16, error) {
	return windows.UTF16PtrFromString(namespace + `\mcplc-bell-` + string(run))
}

type listener struct{ event windows.Handle }

func listen(_ string, run events.RunID) (l listener, err error) {
	name, err := eventName(global, run)
	if err == nil {
		l.event, err = windows.CreateEvent(nil, 0, 0, name)
	}
	return l, err
}

func (l listener) await() bool {
	_, err := windows.WaitForSingleObject(l.event, windows.INFINITE)
	return err == nil
}

func (l listener) interrupt() { _ = windows.SetEvent(l.event) }    // the handle is ours
func (l listener) close()     { _ = windows.CloseHandle(l.event) } // likewise

// RingBell wakes the run's owner, and reports whether it listens.
func RingBell(_ string, run events.RunID) bool { return ring(global, run) || ring(local, run) }

func ring(namespace string, run events.RunID) bool {
	name, err := eventName(namespace, run)
	if err != nil {
		return false
	}
	event, err := windows.OpenEvent(windows.EVENT_MODIFY_STATE, false, name)
	if err != nil {
		return false
	}
	defer listener{event}.close()
	return windows.SetEvent(event) == nil
}
