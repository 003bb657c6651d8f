package statedir

import (
	"golang.org/x/sys/windows"

	"github.com/mcplc/mcplc/events"
)

func eventName(run events.RunID) (*uint16, error) {
	return windows.UTF16PtrFromString(`Local\mcplc-` + BellPrefix + string(run))
}

type listener struct{ event windows.Handle }

func listen(_ string, run events.RunID) (l listener, err error) {
	name, err := eventName(run)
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
func RingBell(_ string, run events.RunID) bool {
	name, err := eventName(run)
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
