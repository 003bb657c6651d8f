package proc

import (
	"context"
	"errors"
	"math"
	"os"
	"time"

	"golang.org/x/sys/windows"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/platform/internal/tree"
)

// killedCode is the exit code of whatever any mcplc terminates. Windows keeps no other
// trace of a kill, so it is one that no program would choose: an error of the range
// left to applications, then "MC" and the number of SIGKILL.
const killedCode = 0xE04D4309

// notYetCreated is Wine's creation time of a process that its parent is still creating.
const notYetCreated = 0x5555555555555555

// handle is an open process. Its pid is not reused until all handles to it are closed.
type handle struct {
	// process is 0 if the caller may not open it.
	process windows.Handle
	info    tree.Info
}

func (*nt) Pin(pid int) (tree.Handle, error) {
	process, err := open(pid, windows.PROCESS_QUERY_LIMITED_INFORMATION|windows.SYNCHRONIZE)
	h := &handle{process: process}
	switch {
	case errors.Is(err, tree.ErrDenied): // as when a service has taken a recorded pid
		h.info, err = listed(pid)
	case err == nil:
		h.info, err = read(process)
	}
	if err == nil && (h.info.PID != pid || h.info.Start == notYetCreated) { // OpenProcess ignores a pid's low bits
		err = tree.ErrGone
	}
	if err != nil {
		h.Close()
		return nil, err
	}
	return h, nil
}

func open(pid int, access uint32) (windows.Handle, error) {
	if pid <= 0 || uint64(pid) > math.MaxUint32 {
		return 0, tree.ErrGone
	}
	process, err := windows.OpenProcess(access, false, uint32(pid))
	switch {
	case errors.Is(err, windows.ERROR_INVALID_PARAMETER):
		return 0, tree.ErrGone
	case errors.Is(err, windows.ERROR_ACCESS_DENIED):
		return 0, tree.ErrDenied
	}
	return process, os.NewSyscallError("OpenProcess", err)
}

func read(process windows.Handle) (tree.Info, error) {
	var basic windows.PROCESS_BASIC_INFORMATION
	if err := query(process, windows.ProcessBasicInformation, &basic); err != nil {
		return tree.Info{}, os.NewSyscallError("NtQueryInformationProcess", err)
	}
	start, cpu, err := times(process)
	if err != nil {
		return tree.Info{}, err
	}
	state, err := windows.WaitForSingleObject(process, 0)
	if err != nil {
		return tree.Info{}, os.NewSyscallError("WaitForSingleObject", err)
	}
	p := tree.Info{
		Identity: events.Identity{PID: int(basic.UniqueProcessId), Start: start},
		PPID:     int(basic.InheritedFromUniqueProcessId),
		Name:     shortName(imagePath(process)),
		Ended:    state == windows.WAIT_OBJECT_0,
		Exiting:  basic.ExitStatus != windows.STATUS_PENDING,
		Memory:   workingSet(process),
		CPU:      cpu,
	}
	if bornAfter(p.PPID, process) {
		p.PPID = 0
	}
	return p, nil
}

func times(process windows.Handle) (start uint64, cpu time.Duration, err error) {
	var created, exited, kernel, user windows.Filetime
	err = windows.GetProcessTimes(process, &created, &exited, &kernel, &user)
	ticks := func(t windows.Filetime) uint64 { return uint64(t.HighDateTime)<<32 | uint64(t.LowDateTime) }
	return ticks(created), time.Duration(ticks(kernel)+ticks(user)) * tick, os.NewSyscallError("GetProcessTimes", err)
}

// bornAfter reports whether the holder of a pid is known to be younger than a process.
// A process names its dead parent's pid for life, and the next holder must not pass for
// that parent. The kernel's count of births tells even if the clock was set back.
func bornAfter(pid int, process windows.Handle) bool {
	holder, err := open(pid, windows.PROCESS_QUERY_LIMITED_INFORMATION)
	if err != nil {
		return false
	}
	defer closeHandle(holder)
	var theirs, ours uint64
	err = errors.Join(query(holder, windows.ProcessSequenceNumber, &theirs), query(process, windows.ProcessSequenceNumber, &ours))
	if err != nil {
		theirs, _, _ = times(holder) // both handles have the right to ask
		ours, _, _ = times(process)
	}
	return theirs > ours
}

func (h *handle) Info() tree.Info { return h.info }

func (h *handle) Close() {
	if h.process != 0 {
		closeHandle(h.process)
	}
}

// Signal knows only SIGKILL. A console event would reach all who share the console.
func (h *handle) Signal(sig events.Signal) error {
	if sig != events.SIGKILL {
		return errors.ErrUnsupported
	}
	if h.process == 0 {
		return tree.ErrDenied
	}
	target, err := open(h.info.PID, windows.PROCESS_TERMINATE) // the same one, as it is pinned
	if err != nil {
		return err
	}
	defer closeHandle(target)
	err = windows.TerminateProcess(target, killedCode)
	if errors.Is(err, windows.ERROR_ACCESS_DENIED) { // the right was granted, so it is on its way out
		return tree.ErrGone
	}
	return os.NewSyscallError("TerminateProcess", err)
}

func (h *handle) Await(ctx context.Context) error {
	if h.process == 0 {
		return pollUntilEnded(ctx, Table, h.info.Identity)
	}
	cancelled, err := windows.CreateEvent(nil, 1, 0, nil)
	if err != nil {
		return os.NewSyscallError("CreateEvent", err)
	}
	defer closeHandle(cancelled)
	set := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		_ = windows.SetEvent(cancelled) // it stays open until this is done
		close(set)
	})
	first, err := windows.WaitForMultipleObjects([]windows.Handle{h.process, cancelled}, false, windows.INFINITE)
	stopped := stop()
	if !stopped {
		<-set
	}
	if err == nil && first != windows.WAIT_OBJECT_0 {
		return ctx.Err()
	}
	return os.NewSyscallError("WaitForMultipleObjects", err)
}

// Collect does nothing: Windows forgets a process when its last handle is closed.
func Collect(events.Identity) {}
