package npx

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/statedir"
)

const (
	// lookUpEvery is how long an unpinned package goes without a look at the registry.
	lookUpEvery = time.Hour
	// registryWait is how long the start after a reconnect waits for that look.
	registryWait = 2500 * time.Millisecond
)

// Starter prepares the starts of one server.
type Starter struct {
	StateDir string
	// Do has a job done. The end of the context ends only the wait for it.
	Do func(context.Context, Job) error

	// reconnect holds until the next start has acted on it.
	reconnect atomic.Bool
}

// Launch is one start without npx.
type Launch struct {
	// Command takes the place of the server's, and Env is added to its environment.
	Command, Env []string
	Package      events.Package
	// Failed is set if there is no package, and Command only repeats how npx failed to install it.
	Failed bool

	starter *Starter
	notes   notes
	answer  answer
	// overdue is set if a reconnect has not had its look at the registry.
	overdue bool
}

// Reconnected has the next start look for a later release first. On nil it does nothing.
func (s *Starter) Reconnected() {
	if s != nil {
		s.reconnect.Store(true)
	}
}

// Prepare returns what to start. An error says why the server has to run through its runner.
func (s *Starter) Prepare(ctx context.Context, server Server) (*Launch, error) {
	n, err := openNotes(s.StateDir, server)
	if err != nil {
		return nil, err
	}
	reconnect := s.reconnect.Swap(false) && !n.pinned()
	a, added, ok := n.current()
	if ok && reconnect && a.Unusable == "" {
		limited, cancel := context.WithTimeout(ctx, registryWait)
		_ = s.do(limited, n, LookUp) // the copy that is installed will do
		cancel()
		reconnect = false
		a, added, ok = n.current()
	}
	if !ok {
		err := s.do(ctx, n, Resolve)
		var failure *Failure
		if errors.As(err, &failure) && failure.Final {
			return failure.launch(), nil
		} else if err != nil {
			return nil, err
		}
		a, added, ok = n.current()
	}
	switch {
	case !ok:
		return nil, errors.New("the files that its choice depends on keep changing")
	case a.Unusable != "":
		return nil, errors.New(a.Unusable)
	case a.File == "":
		return nil, errors.New("the program that it would run is missing")
	}
	l := &Launch{
		Command: []string{"/bin/sh", "-c", a.commandLine(n.args)}, // as under npx, which starts no program but by a shell
		Env:     append(added.Env, "PATH="+added.Path+getenv(n.server.Env, "PATH")),
		Package: events.Package{Name: n.name(), Version: a.Version, Program: a.File},
		starter: s, notes: n, answer: a, overdue: reconnect,
	}
	if worked := content(l.workedFile()); worked != a.Version && plain(strings.ReplaceAll(worked, "+", "")) {
		l.Package.LastWorked = worked
	}
	return l, nil
}

func (s *Starter) do(ctx context.Context, n notes, task Task) error {
	server := n.server
	server.Command, server.Dir = n.runner, n.dir
	return s.Do(ctx, Job{Task: task, Asked: time.Now(), StateDir: s.StateDir, Server: server})
}

// Rest is for a session that begins with no process. It has the package looked up if that is due.
func (s *Starter) Rest(server Server) {
	n, err := openNotes(s.StateDir, server)
	if err != nil {
		return
	}
	if found, ok := n.load(); ok && n.due(found.Answer) {
		s.lookUpAside(n)
	}
}

func (n notes) due(a answer) bool {
	return !n.pinned() && a.Unusable == "" && time.Since(written(n.checkedMark(a))).Abs() >= lookUpEvery
}

func (s *Starter) lookUpAside(n notes) {
	unawaited, cancel := context.WithCancel(context.Background())
	cancel()
	_ = s.do(unawaited, n, LookUp) // the next session tries again
}

// workedFile holds the version that has last answered for this server.
func (l *Launch) workedFile() string {
	return l.notes.path("worked", l.notes.server.Scope, l.notes.server.Name, l.Package.Name)
}

// Settled takes in that the process has replied, or has ended without a reply. Only then is a look
// at the registry out of its way.
func (l *Launch) Settled(replied bool) {
	if l.Failed {
		return
	}
	if replied {
		_ = os.Remove(l.notes.repairedMark(l.answer)) // as a rule there is none
		path := l.workedFile()
		if content(path) != l.answer.Version || time.Since(written(path)) > keepFor/2 {
			_ = statedir.WriteFile(path, []byte(l.answer.Version)) // then an error names an earlier one
		}
	}
	if l.overdue || l.notes.due(l.answer) {
		l.starter.lookUpAside(l.notes)
	}
}

// LostFile takes the stderr of a process that has ended without a reply. It reports whether that
// missed a file of npx's copy, which the next start will then have installed again.
func (l *Launch) LostFile(stderr string) bool {
	if l.Failed || !missesFileIn(l.answer.Copy, stderr) {
		return false
	}
	mark := l.notes.damagedMark(l.answer)
	if l.notes.mayRepair(l.answer) {
		touch(mark)
	}
	return exists(mark) // another session's repair may be under way
}

// missesFileIn reports whether Node's error is about a file in a folder. Every stack trace names the
// folder, so that alone is enough only for a module. A repair loses what a server keeps in its copy.
func missesFileIn(folder, stderr string) bool {
	says := func(words string) bool { return strings.Contains(stderr, words) }
	if slices.ContainsFunc([]string{"MODULE_NOT_FOUND", "Cannot find module", "Cannot find package"}, says) {
		return says(folder)
	}
	return slices.ContainsFunc(strings.Split(stderr, "\n"), func(line string) bool {
		return strings.Contains(line, "ENOENT") && strings.Contains(line, folder)
	})
}
