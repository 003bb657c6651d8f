//go:build unix

package guard

import (
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/platform"
)

// passedOn names the signals that are meant for the host.
var passedOn = map[os.Signal]events.Signal{
	unix.SIGHUP: events.SIGHUP, unix.SIGINT: events.SIGINT, unix.SIGQUIT: "SIGQUIT", unix.SIGTERM: events.SIGTERM,
	unix.SIGUSR1: "SIGUSR1", unix.SIGUSR2: "SIGUSR2", unix.SIGALRM: "SIGALRM", unix.SIGABRT: "SIGABRT",
	unix.SIGWINCH: "SIGWINCH", unix.SIGTSTP: "SIGTSTP", unix.SIGTTIN: "SIGTTIN", unix.SIGTTOU: "SIGTTOU", unix.SIGCONT: events.SIGCONT,
}

const (
	// witnessName is the witness's whole command line. It lacks "mcplc" so that it does not
	// share in a pkill of that name, which the host would not.
	witnessName = "signal-witness"
	// marker is sent to the witness alone. Signals are delivered lowest first, and on Linux
	// it is the highest, so once it is echoed, so are all that were sent before it.
	marker = unix.SIGIO
	// sendLag is for senders that signal guard first and then the rest, as systemd and timeout do.
	sendLag = 20 * time.Millisecond
	// sameSignal is how close together the witness's signal and guard's count as one. For
	// SIGCONT it is longer, since the keeper sends its own when the host has continued.
	sameSignal, sameContinue = 100 * time.Millisecond, time.Second
	// echoLimit bounds the wait for the witness.
	echoLimit = time.Second
)

// job is the process group that guard shares with the host. A signal to the group, such as
// Ctrl-C, reaches the host by itself, and many hosts take a second one to mean "abort". A
// signal to guard's pid has to be passed on. Nothing in a signal says which it was, so an idle
// process in the group, the witness, echoes those that it gets.
type job struct {
	witness *exec.Cmd // nil if there is none: then every signal is passed on
	echoes  *os.File
	// owed counts the markers that are yet to be echoed, and the witness's first word.
	owed int
	seen map[os.Signal]time.Time
}

func init() {
	if len(os.Args) == 1 && os.Args[0] == witnessName {
		witness()
	}
}

// witness echoes its signals to stdout, a byte each, until stdin ends with guard.
func witness() {
	caught := make(chan os.Signal, 64)
	signal.Notify(caught, marker)
	for sig := range passedOn {
		signal.Notify(caught, sig)
	}
	_ = os.WriteFile("/proc/self/comm", []byte(witnessName), 0) // only Linux has it, or needs it
	go func() {
		_, _ = os.Stdin.Read(make([]byte, 1))
		unix.Exit(0)
	}()
	for sig := os.Signal(marker); ; sig = <-caught {
		_, _ = os.Stdout.Write([]byte{byte(sig.(unix.Signal))})
	}
}

// joinJob returns once the witness listens.
func joinJob() *job {
	j := &job{seen: map[os.Signal]time.Time{}}
	self, err := "/proc/self/exe", error(nil) // also after the file was replaced
	if runtime.GOOS != "linux" {
		self, err = os.Executable()
	}
	echoes, theirs, pipeErr := os.Pipe()
	if err != nil || pipeErr != nil {
		return j
	}
	defer theirs.Close()
	cmd := &exec.Cmd{Path: self, Args: []string{witnessName}, Dir: "/", Env: append(os.Environ(), "GOMAXPROCS=1"), Stdout: theirs}
	_, err = cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		_ = echoes.Close() // nothing was written
		return j
	}
	j.witness, j.echoes, j.owed = cmd, echoes, 1
	j.readEchoes()
	return j
}

// catchUp learns of all that the witness has got until now.
func (j *job) catchUp() {
	if j.witness == nil {
		return
	}
	if j.owed == 0 {
		err := j.witness.Process.Signal(marker)
		if err == nil {
			j.owed++
		}
	}
	j.readEchoes()
}

func (j *job) readEchoes() {
	_ = j.echoes.SetReadDeadline(time.Now().Add(echoLimit)) // a pipe has deadlines
	for echo := make([]byte, 1); j.owed > 0; {
		if _, err := j.echoes.Read(echo); err != nil {
			return
		}
		if sig := unix.Signal(echo[0]); sig == marker {
			j.owed--
		} else {
			j.seen[sig] = time.Now()
		}
	}
}

// pass reports whether the host has yet to get a signal that guard got. Its pid is 0 if
// there is none. Guard then stops only if it is idle, since it may hold the log's lock.
func (j *job) pass(sig os.Signal, host int, idle bool) bool {
	within := sameSignal
	if sig == unix.SIGCONT {
		within = sameContinue
	}
	since := time.Now().Add(-within)
	j.catchUp()
	if j.seen[sig].Before(since) {
		time.Sleep(sendLag)
		j.catchUp()
	}
	group, err := unix.Getpgid(host) // it may have made its own, as a shell does
	pass := j.seen[sig].Before(since) || err == nil && group != unix.Getpgrp()
	if sig != unix.SIGTSTP && sig != unix.SIGTTIN && sig != unix.SIGTTOU {
		return pass
	}
	if j.seen[unix.SIGCONT].After(since) && j.seen[unix.SIGCONT].After(j.seen[sig]) {
		return false // it was waiting here while guard was stopped, and is past
	}
	if idle || host != 0 && !pass && !hasKeeper() {
		stopBy(sig.(unix.Signal))
	}
	return pass
}

// hasKeeper reports whether a keeper will stop guard when the host stops. It is guard's only
// child in another session, where it goes once the host has started.
func hasKeeper() bool {
	session, _ := unix.Getsid(0) // cannot fail for oneself
	census, err := platform.Local().Scan()
	return err == nil && slices.ContainsFunc(census.Children(os.Getpid()), func(p platform.Info) bool { return !p.Ended && p.SID != session })
}

// recent returns the signals that the job has just had.
func (j *job) recent(int) (sigs []os.Signal) {
	since := time.Now().Add(-sameSignal)
	j.catchUp()
	for sig, at := range j.seen {
		if at.After(since) {
			sigs = append(sigs, sig)
		}
	}
	return sigs
}

// leave ends the witness.
func (j *job) leave() {
	if j.witness != nil {
		_, _, _ = j.witness.Process.Kill(), j.witness.Wait(), j.echoes.Close()
		j.witness = nil
	}
}
