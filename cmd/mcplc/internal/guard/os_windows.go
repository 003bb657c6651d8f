package guard

import (
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/windows"

	"github.com/mcplc/mcplc/events"
)

// passedOn names what Go makes of Ctrl-C and Ctrl-Break, and of the console's closing.
var passedOn = map[os.Signal]events.Signal{os.Interrupt: events.SIGINT, syscall.SIGTERM: events.SIGTERM}

// eventLag is how long a console's event may take to reach guard after it has reached the host.
const eventLag = 50 * time.Millisecond

// job is the console that guard shares with the host. Its events reach both, and nothing can
// be sent to guard alone.
type job struct{}

func joinJob() *job                         { return &job{} }
func (*job) pass(os.Signal, int, bool) bool { return false }
func (*job) leave()                         {}

// recent returns the event that a host's status tells of, or leaves time for one to come.
func (*job) recent(status int) []os.Signal {
	if uint32(status) == uint32(windows.STATUS_CONTROL_C_EXIT) {
		return []os.Signal{os.Interrupt}
	} else if status != 0 {
		time.Sleep(eventLag)
	}
	return nil
}

// releaseStreams leaves stdin and stdout to the host, so that its neighbours in a pipeline
// notice when it closes them.
func releaseStreams() { _, _ = os.Stdin.Close(), os.Stdout.Close() }

// DieOf returns at once: Windows has only statuses.
func DieOf(events.Signal) {}
