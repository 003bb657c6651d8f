package npx

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/mcplc/mcplc/internal/codec"
	"github.com/mcplc/mcplc/internal/statedir"
)

// jobLimit is how long a job may take, whether or not anybody still waits for it.
const jobLimit = 10 * time.Minute

// Task is what a job is for.
type Task string

// The tasks.
const (
	// Resolve leaves a current note, and installs or repairs the package if need be.
	Resolve Task = "resolve"
	// LookUp asks the registry for a later release.
	LookUp Task = "look up"
)

// Job is work with npx, which a helper process does so that it can outlast whoever asked for it.
type Job struct {
	Task     Task
	Asked    time.Time
	StateDir string
	Server   Server
}

// Engine is what a job needs of one.
type Engine interface {
	// Run runs a command as an instance on record, in the server's directory and environment, and
	// returns its stdout. Why is for the log. With mayFail, a failure is no trouble and no error.
	// Without it, an exit with another status than 0 is a [*Failure].
	Run(ctx context.Context, command []string, why string, mayFail bool) (string, error)
	// Running reports whether a process of the server is on record.
	Running(context.Context) bool
}

// worker is a job under way.
type worker struct {
	notes
	eng   Engine
	asked time.Time
	// scratch is a folder of its own.
	scratch string
}

// Do does the job.
func (j Job) Do(ctx context.Context, eng Engine) error {
	ctx, cancel := context.WithTimeout(ctx, jobLimit)
	defer cancel()
	n, err := openNotes(j.StateDir, j.Server)
	if err != nil {
		return err
	}
	dir := filepath.Join(j.StateDir, folder)
	_ = os.Mkdir(dir, 0o700) // the next step reports what matters
	w := worker{notes: n, eng: eng, asked: j.Asked}
	w.scratch, err = os.MkdirTemp(dir, "work-")
	if err != nil {
		return err
	}
	defer n.sweep()
	defer os.RemoveAll(w.scratch)
	if err := os.WriteFile(w.shell(), []byte(shell), 0o700); err != nil {
		return err
	}
	if _, err := exec.LookPath(w.shell()); err != nil {
		return fmt.Errorf("no script can run from the state directory: %w", errors.Unwrap(err))
	}
	if j.Task == LookUp {
		return w.lookUp(ctx)
	}
	return w.install(ctx)
}

func (w worker) shell() string { return filepath.Join(w.scratch, "shell") }

// writtenMeanwhile reports whether another job has written a file since this one was asked for.
func (w worker) writtenMeanwhile(path string) bool {
	last := written(path)
	return last.After(w.asked) && last.Before(time.Now())
}

// install changes npx's cache. Jobs for one package take turns, so only the first has work to do.
func (w worker) install(ctx context.Context) error {
	path := w.path("lock", w.packages...)
	lock, err := statedir.AcquireLock(ctx, path)
	if err != nil {
		return err
	}
	defer lock.Unlock() //nolint:errcheck // the helper ends, which unlocks it too
	touch(path)
	if _, _, ok := w.current(); ok {
		return nil
	}
	a, err := w.resolveOnce(ctx)
	if err != nil || a.File != "" && !exists(w.damagedMark(a)) {
		return err
	}
	defer os.Remove(w.damagedMark(a))
	if !w.mayRepair(a) {
		return nil
	}
	return w.repair(ctx, a)
}

// resolveOnce shares a failure of npx with the jobs that have waited for it. If each tried in its
// turn, the last session would wait many times as long for its error as with npx alone.
func (w worker) resolveOnce(ctx context.Context) (answer, error) {
	path := w.failedFile()
	var failure *Failure
	if w.writtenMeanwhile(path) {
		_ = codec.Unmarshal([]byte(content(path)), &failure) // else this job tries for itself
	}
	if failure != nil && failure.Status != 0 {
		return answer{}, failure
	}
	_ = os.Remove(path) // as a rule there is none
	a, err := w.resolve(ctx)
	if errors.As(err, &failure) {
		failure.Final = failure.fromRegistry()
		data, _ := codec.Marshal(failure)  // these are plain values
		_ = statedir.WriteFile(path, data) // else the others try for themselves
	}
	return a, err
}

// resolve asks npx, at first without the registry: that settles it at once if a copy is installed.
func (w worker) resolve(ctx context.Context) (answer, error) {
	last, _ := w.load()
	a, added, err := w.ask(ctx, "mcplc asks npx what it would run, without the registry", true, "--offline")
	if errors.Is(err, errNoAnswer) {
		a, added, err = w.ask(ctx, "npx has to install the package", false)
		touch(w.checkedMark(a))
	}
	if err != nil {
		return a, err
	}
	_ = os.Remove(w.fetchedMark(last.Answer)) // as a rule there is none
	_ = os.Remove(w.fetchedMark(a))
	return a, w.save(a, added)
}

func (w worker) ask(ctx context.Context, why string, mayFail bool, flags ...string) (answer, additions, error) {
	output, err := w.eng.Run(ctx, w.words(w.shell(), flags...), why, mayFail)
	if err != nil {
		return answer{}, additions{}, err
	}
	return w.read(output, len(flags) > 0)
}

// mayRepair reports whether a copy is npx's own, and has not been installed again in vain.
func (n notes) mayRepair(a answer) bool { return a.Copy != "" && !exists(n.repairedMark(a)) }

// repair has npx install a copy again, which it only does for one that is gone.
func (w worker) repair(ctx context.Context, a answer) error {
	touch(w.repairedMark(a))
	aside := a.Copy + ".damaged"
	_ = os.RemoveAll(aside) // a helper that was killed may have left one
	if err := os.Rename(a.Copy, aside); err != nil {
		return err
	}
	if _, err := w.resolve(ctx); err != nil {
		return errors.Join(err, os.RemoveAll(a.Copy), os.Rename(aside, a.Copy))
	}
	return os.RemoveAll(aside)
}

// lookUp brings a later release into npm's cache, and installs it unless the server is running.
// The installed copy stays whole for as long as the registry is involved.
func (w worker) lookUp(ctx context.Context) error {
	a, added, ok := w.current()
	if !ok {
		return nil
	}
	mark := w.checkedMark(a)
	if !exists(mark) { // or the lock would make one that looks fresh
		touch(mark)
		_ = os.Chtimes(mark, time.Time{}, time.Unix(0, 0))
	}
	lock, err := statedir.AcquireLock(ctx, mark)
	if err != nil {
		return err
	}
	defer lock.Unlock() //nolint:errcheck // the helper ends, which unlocks it too
	if w.writtenMeanwhile(mark) {
		return nil
	}
	touch(mark)

	// If it may not install, npx answers only when it has the release that it wants.
	latest, _, err := w.ask(ctx, "mcplc asks npx whether there is a later release", true, "--yes=false", "--fetch-retries=0", "--fetch-timeout=30000")
	if err == nil && latest.File == a.File && latest.Version == a.Version {
		return nil
	}
	if errors.Is(err, errNoAnswer) {
		err = w.download(ctx, getenv(append(w.server.Env, added.Env...), "npm_config_cache"))
	}
	if err != nil {
		return err
	}
	touch(w.fetchedMark(a))
	if w.eng.Running(ctx) { // it may yet load files of its own release
		return nil
	}
	return w.install(ctx)
}

// download installs into a cache that is thrown away, but for the downloads, which it shares with npm's own.
func (w worker) download(ctx context.Context, cache string) error {
	const downloads = "_cacache"
	if filepath.IsAbs(cache) {
		_ = os.Symlink(filepath.Join(cache, downloads), filepath.Join(w.scratch, downloads)) // or else the install downloads them again
	}
	_, _, err := w.ask(ctx, "npx downloads a later release", true, "--cache="+w.scratch, "--prefer-online", "--ignore-scripts", "--fetch-retries=0")
	return err
}
