//go:build unix && !linux && !darwin && !freebsd

package proc

import (
	"errors"
	"runtime"
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/platform/internal/portable"
)

// Without a start time, a recorded pid could be a stranger's.
var errNoIdentity = errors.New("cannot tell a process from a successor to its pid on " + runtime.GOOS +
	"; use Linux, macOS, FreeBSD or Windows")

// Table is this machine's processes, none of which can be identified.
var Table = Bare(portable.Source{Start: func(int) (uint64, error) { return 0, errNoIdentity }}, silent{})

type silent struct{}

func (silent) Notify(int, Note, chan<- struct{}) (func(), error) { return nil, errors.ErrUnsupported }

// Place fails, so that no engine opens.
func Place() (events.Place, error) { return events.Place{}, errNoIdentity }

// Uptime is not known.
func Uptime() time.Duration { return 0 }
