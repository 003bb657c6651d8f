package proc

import (
	"cmp"
	"errors"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/windows"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/ptr"
	"github.com/mcplc/mcplc/platform/internal/tree"
)

// attributeJobList is PROC_THREAD_ATTRIBUTE_JOB_LIST.
const attributeJobList = 0x2000D

// Started is a leader and the job that it was born in.
type Started struct {
	tree.Info
	process, job windows.Handle
	closed       atomic.Bool
}

// Start starts a command in a new job, with a hidden console of its own so that no
// Ctrl+C passes between it and the caller, unless it is attached. It inherits stdio and no other handle.
// A failure of the command itself is a bare [windows.Errno].
func Start(c Command, stdio [3]windows.Handle, box string) (*Started, error) {
	line, err := commandFor(c)
	if err != nil {
		return nil, err
	}
	line.attached = c.Attached
	job, err := createJob(box)
	if err != nil {
		return nil, err
	}
	// Created and put in the job in one step, it cannot be left behind by the caller's death.
	created, err := createSuspended(line, stdio, job)
	if errors.Is(err, windows.ERROR_ACCESS_DENIED) || errors.Is(err, windows.ERROR_NOT_SUPPORTED) {
		created, err = createThenAssign(line, stdio, job)
	}
	if err != nil {
		closeHandle(job)
		return nil, err
	}
	defer closeHandle(created.Thread)
	p, err := read(created.Process)
	if err == nil {
		_, err = windows.ResumeThread(created.Thread)
	}
	if err != nil {
		closeHandle(job) // which ends it
		closeHandle(created.Process)
		return nil, err
	}
	return &Started{Info: p, process: created.Process, job: job}, nil
}

// createThenAssign is for a packaged program, as from the Store, which is born in its
// package's job and may join another only afterwards.
func createThenAssign(line launch, stdio [3]windows.Handle, job windows.Handle) (windows.ProcessInformation, error) {
	created, err := createSuspended(line, stdio, 0)
	if err != nil {
		return created, err
	}
	err = windows.AssignProcessToJobObject(job, created.Process)
	if err != nil {
		_ = windows.TerminateProcess(created.Process, killedCode) // its creator has every right to it
		closeHandle(created.Thread)
		closeHandle(created.Process)
	}
	return created, os.NewSyscallError("AssignProcessToJobObject", err)
}

// createSuspended creates a process in a job, unless that is 0.
func createSuspended(line launch, stdio [3]windows.Handle, job windows.Handle) (created windows.ProcessInformation, err error) {
	path, pathErr := windows.UTF16PtrFromString(line.path)
	text, textErr := windows.UTF16PtrFromString(line.text)
	env, envErr := environmentBlock(line.env)
	var dir *uint16
	if line.dir != "" {
		dir, err = windows.UTF16PtrFromString(line.dir)
	}
	if errors.Join(err, pathErr, textErr, envErr) != nil {
		return created, errors.New("the command, its directory or its environment holds a NUL")
	}
	attributes, err := windows.NewProcThreadAttributeList(2)
	if err != nil {
		return created, os.NewSyscallError("InitializeProcThreadAttributeList", err)
	}
	defer attributes.Delete()
	err = attributes.Update(windows.PROC_THREAD_ATTRIBUTE_HANDLE_LIST, unsafe.Pointer(&stdio), unsafe.Sizeof(stdio))
	if err == nil && job != 0 {
		err = attributes.Update(attributeJobList, unsafe.Pointer(&job), unsafe.Sizeof(job))
	}
	for _, h := range stdio {
		err = cmp.Or(err, windows.SetHandleInformation(h, windows.HANDLE_FLAG_INHERIT, windows.HANDLE_FLAG_INHERIT))
	}
	if err != nil {
		return created, os.NewSyscallError("UpdateProcThreadAttribute", err)
	}
	startup := windows.StartupInfoEx{ProcThreadAttributeList: attributes.List()}
	startup.Cb, startup.Flags = uint32(unsafe.Sizeof(startup)), windows.STARTF_USESTDHANDLES
	startup.StdInput, startup.StdOutput, startup.StdErr = stdio[0], stdio[1], stdio[2]
	flags := uint32(windows.CREATE_SUSPENDED | windows.CREATE_UNICODE_ENVIRONMENT | windows.EXTENDED_STARTUPINFO_PRESENT)
	if !line.attached {
		flags |= windows.CREATE_NO_WINDOW
	}
	err = windows.CreateProcess(path, text, nil, nil, true, flags, &env[0], dir, &startup.StartupInfo, &created)
	return created, err
}

// environmentBlock follows [exec.Cmd]: the last value of a name counts, in whichever
// case, and SYSTEMROOT is always set, as much of Windows fails without it.
func environmentBlock(env []string) (block []uint16, err error) {
	if slices.ContainsFunc(env, func(entry string) bool { return strings.ContainsRune(entry, 0) }) {
		return nil, windows.ERROR_BAD_ENVIRONMENT
	}
	env = (&exec.Cmd{Env: append([]string{}, env...)}).Environ()
	name := func(entry string) string {
		name, _, _ := strings.Cut(entry, "=")
		return strings.ToUpper(name)
	}
	slices.SortStableFunc(env, func(a, b string) int { return strings.Compare(name(a), name(b)) })
	for _, entry := range env {
		wide, _ := windows.UTF16FromString(entry) // there is no NUL
		block = append(block, wide...)
	}
	return append(block, 0), nil
}

// Wait returns the leader's status once it has ended. It is called once.
func (s *Started) Wait() Status {
	defer closeHandle(s.process)
	var code uint32
	_, err := windows.WaitForSingleObject(s.process, windows.INFINITE)
	if err == nil {
		err = windows.GetExitCodeProcess(s.process, &code)
	}
	switch {
	case err != nil:
		return Status{}
	case code == killedCode:
		return Status{Signal: events.SIGKILL}
	case code == 0 && s.closed.Load(): // what a job kills as it closes reports success
		return Status{}
	}
	return Status{Code: ptr.To(int(code))}
}

// Close gives up the job. That ends what is left in it, unless it was released.
func (s *Started) Close() {
	closed := s.closed.Swap(true)
	if !closed {
		closeHandle(s.job)
	}
}
