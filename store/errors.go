package store

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"syscall"

	"github.com/mcplc/mcplc/store/internal/logdir"
	"github.com/mcplc/mcplc/store/internal/segment"
)

// The errors that callers can match.
var (
	// ErrLocked says that another process holds the log and makes no progress.
	ErrLocked = logdir.ErrLocked
	// ErrNewerFormat says that a later version wrote the log. It is left untouched.
	ErrNewerFormat = segment.ErrNewerFormat
	// ErrDamaged says that a read had to go without something. The error says what.
	ErrDamaged = errors.New("the log is damaged")
	// ErrDropped says that the log is sound, but retention dropped events before a read came
	// to them. Such an error matches [ErrDamaged] too, since the read went without something.
	ErrDropped = errors.New("retention dropped events before they were read")
	// ErrClosed says that the Log was closed.
	//
	// Deprecated: ErrClosed is exported only for the engine. It keeps working.
	ErrClosed = errors.New("the log is closed")
	// ErrStop, returned by a visitor, ends a scan without an error.
	ErrStop = errors.New("stop reading the log")
)

// gap is a run of events that could not be read, both ends included.
type gap struct{ first, last uint64 }

// damageError tells what a read had to go without. All else was read.
type damageError struct {
	// causes has a line for each thing that is wrong, with the name of its file.
	causes []string
	// missing is empty if the damage cost no event that the log is known to have held.
	missing []gap
	// dropped counts the gaps that retention made.
	dropped int
}

func (e *damageError) Error() string {
	if e.onlyPruned() {
		return fmt.Sprintf("%v: %s; a larger MCPLC_HISTORY keeps them longer", ErrDropped, strings.Join(e.lines(), "; "))
	}
	return fmt.Sprintf("%v: %s", ErrDamaged, strings.Join(e.lines(), "; "))
}

// Is makes the error match [ErrDamaged], and [ErrDropped] if that is all.
func (e *damageError) Is(target error) bool {
	return target == ErrDamaged || target == ErrDropped && e.onlyPruned()
}

func (e *damageError) onlyPruned() bool { return len(e.causes) == 0 && e.dropped == len(e.missing) }

func (e *damageError) lines() []string {
	const shown = 8
	lines := slices.Clone(e.causes)
	for i, gap := range e.missing {
		switch {
		case i == shown:
			return append(lines, fmt.Sprintf("there are %d more gaps", len(e.missing)-shown))
		case gap.first == gap.last:
			lines = append(lines, fmt.Sprintf("event %d is missing", gap.first))
		default:
			lines = append(lines, fmt.Sprintf("events %d to %d are missing", gap.first, gap.last))
		}
	}
	return lines
}

// writeError words a failed transaction for people.
func writeError(dir logdir.Dir, err error) error {
	switch {
	case err == nil, errors.Is(err, ErrLocked), errors.Is(err, ErrNewerFormat):
		return err
	case errors.Is(err, segment.ErrBusy):
		return fmt.Errorf("%w: %s: %w", ErrLocked, dir.Current(), err)
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		return fmt.Errorf("cannot write the log in %s: %w; free some space there", dir, err)
	case errors.Is(err, fs.ErrPermission), errors.Is(err, syscall.EROFS):
		return fmt.Errorf("cannot write the log in %s: %w; make it writable or use another state directory", dir, err)
	default:
		return fmt.Errorf("cannot write the log in %s: %w", dir, err)
	}
}
