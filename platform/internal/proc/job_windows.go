package proc

import (
	"errors"
	"os"
	"runtime"
	"strings"
	"unsafe"

	"golang.org/x/sys/windows"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/platform/internal/tree"
)

// The rights to a job.
const (
	jobSetAttributes = 0x2
	jobQuery         = 0x4
	jobTerminate     = 0x8
)

// BoxName names an instance's Job Object. It is global, so that a stop reaches it from
// another logon session; for a job that takes no privilege.
func BoxName(id events.InstanceID) string { return `Global\mcplc-` + string(id) }

// createJob returns the handle whose closing, as at the caller's death, ends all that
// is in the job. Nothing may break away from it.
func createJob(name string) (windows.Handle, error) {
	wide, err := windows.UTF16PtrFromString(name)
	if err != nil {
		return 0, err
	}
	h, err := windows.CreateJobObject(nil, wide)
	if err != nil {
		return 0, os.NewSyscallError("CreateJobObject", err)
	}
	if err := killOnClose(h, true); err != nil {
		closeHandle(h)
		return 0, err
	}
	return h, nil
}

func killOnClose(h windows.Handle, on bool) error {
	var pinned runtime.Pinner // x/sys takes the address as a number
	defer pinned.Unpin()
	limits := new(windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION)
	pinned.Pin(limits)
	if on {
		limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	}
	_, err := windows.SetInformationJobObject(h, windows.JobObjectExtendedLimitInformation, uintptr(unsafe.Pointer(limits)), uint32(unsafe.Sizeof(*limits)))
	return os.NewSyscallError("SetInformationJobObject", err)
}

// job is a Job Object's name. It is opened for one call at a time, because any handle
// that stayed open would keep the tree alive past its owner.
type job string

// Box also returns a job that the caller may not open, so that it never passes for empty.
func (*nt) Box(name string) tree.Box {
	if err := job(name).with(jobQuery, func(windows.Handle) error { return nil }); errors.Is(err, windows.ERROR_FILE_NOT_FOUND) {
		return nil
	}
	return job(name)
}

func (j job) with(access uint32, use func(windows.Handle) error) error {
	h, err := openJobObject(string(j), access)
	if err != nil {
		return os.NewSyscallError("OpenJobObject", err)
	}
	defer closeHandle(h)
	return use(h)
}

func (job) Terms() (events.Proof, events.Evidence) { return events.ProofJob, events.EvidenceJob }
func (job) OOM() bool                              { return false }

func (j job) Members() (pids []int, err error) {
	err = j.with(jobQuery, func(h windows.Handle) error {
		all, err := jobPIDs(h)
		for _, pid := range all {
			if !isConsoleHost(int(pid)) {
				pids = append(pids, int(pid))
			}
		}
		return err
	})
	if errors.Is(err, windows.ERROR_FILE_NOT_FOUND) { // its owner has just closed it
		return nil, nil
	}
	return pids, err
}

func jobPIDs(h windows.Handle) ([]uintptr, error) {
	type header struct{ _, listed uint32 } // of JOBOBJECT_BASIC_PROCESS_ID_LIST
	const word = unsafe.Sizeof(uintptr(0))
	var pinned runtime.Pinner // x/sys takes the address as a number
	defer pinned.Unpin()
	for words := uintptr(64); ; words *= 4 {
		buf := make([]uintptr, words)
		pinned.Pin(&buf[0])
		err := windows.QueryInformationJobObject(h, windows.JobObjectBasicProcessIdList, uintptr(unsafe.Pointer(&buf[0])), uint32(words*word), nil)
		if err != nil && !errors.Is(err, windows.ERROR_MORE_DATA) {
			return nil, os.NewSyscallError("QueryInformationJobObject", err)
		}
		pids := buf[unsafe.Sizeof(header{})/word:]
		if n := int((*header)(unsafe.Pointer(&buf[0])).listed); err == nil && n < len(pids) { // a full list may be cut short
			return pids[:n], nil
		}
	}
}

func isConsoleHost(pid int) bool {
	process, err := open(pid, windows.PROCESS_QUERY_LIMITED_INFORMATION)
	if err != nil {
		return false
	}
	defer closeHandle(process)
	return strings.EqualFold(shortName(imagePath(process)), consoleHost)
}

func (j job) Kill() error {
	return j.with(jobTerminate, func(h windows.Handle) error {
		return os.NewSyscallError("TerminateJobObject", windows.TerminateJobObject(h, killedCode))
	})
}

// KeepOnClose says whether the job holds something that must outlive its owner. No process
// can be taken out of a job, so for that long the job does not kill when it is closed.
func (j job) KeepOnClose(on bool) {
	_ = j.with(jobSetAttributes, func(h windows.Handle) error { return killOnClose(h, !on) }) // it may be gone
}

func (j job) Release() { j.KeepOnClose(true) }
