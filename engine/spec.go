package engine

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/platform"
)

// Spec describes a server to start.
type Spec struct {
	// Name and Scope are free text and together name the server. Scope may be empty.
	Name, Scope string
	// Command is a path, or a name to find on the host's PATH.
	Command string
	Args    []string
	// Env and Dir are as in [exec.Cmd]: nil and "" mean the host's own.
	Env []string
	Dir string
	// AllowEnv, if not nil, lists the names (or globs) of the host's variables that
	// the server inherits. Env is then added to those, whatever its names.
	AllowEnv []string
	// Stderr gets the server's stderr. If it blocks for over a second, output is
	// dropped until it moves again, so that the server never stalls for long.
	Stderr io.Writer
	// NoStderrLog keeps no files for mcplc logs, nor the note of the last use and the waiting
	// calls that goes with them. The record of the exit still has the end of stderr.
	NoStderrLog bool
	// NoCallLog keeps no lines for mcplc calls. The log still gets the totals by tool.
	NoCallLog bool

	// Grace overrides [Options.Grace].
	Grace time.Duration
	// Patience, if it is longer than the grace, is what the leader gets in its place at each
	// rung. The grace still holds for a server that has failed, for what outlives the
	// leader, and once the host has died.
	Patience time.Duration
	// Spare lists globs of executables, by name or path, that are left running with
	// their descendants when the tree ends: a shared build daemon, say.
	Spare []string
	// NoDefaultSpare also ends browsers, tmux and screen servers, ssh and gpg agents, and
	// back ends that other processes are connected to.
	NoDefaultSpare bool
	// NoContainerLabel leaves a docker or podman run command as it is, and so its
	// container to itself.
	NoContainerLabel bool

	// ReadyTimeout stops the server, as a failure, unless its first JSON-RPC reply has
	// been read by then. Like the other limits, zero means none.
	ReadyTimeout time.Duration
	// IdleTimeout stops the server when it has been unused for so long. For up to an hour
	// after the last request, it is in use while it sends notifications, has a task running
	// or waits for the person.
	IdleTimeout time.Duration
	// MaxLifetime stops the server that long after its first reply, or after its start
	// if there is none. It drains first: requests in flight get as long again, and at least
	// a minute.
	MaxLifetime time.Duration
	// HangTimeout stops the server, as a failure, when it has been silent for so long while
	// a request waits, and has not answered a probe that is sent halfway. It applies from the
	// first reply on, and not while the server waits for the client or the person.
	HangTimeout time.Duration
	// MaxMemory stops the server, as a failure, when its tree uses more bytes than this,
	// with shared pages counted once. A tree that goes on growing gets no grace.
	MaxMemory int64
	// Max refuses the spawn if so many copies of the server run, in all processes
	// that share the state directory.
	Max int
	// Replace first stops this engine's other copies of the server.
	Replace bool
	// Restartable lets mcplc restart stop the server, with [events.CauseRestart]. It is
	// the caller's promise to start another when one is needed.
	Restartable bool
	// Host, if set, says that the command is no server but a program that runs them.
	Host *Host `json:"-"`
}

const minHangTimeout = 100 * time.Millisecond

func (s Spec) validate() error {
	if s.Command == "" {
		return fmt.Errorf("%w: the command is empty", ErrInvalid)
	}
	hasNUL := func(word string) bool { return strings.ContainsRune(word, 0) }
	if hasNUL(s.Command) || hasNUL(s.Dir) || slices.ContainsFunc(s.Args, hasNUL) || slices.ContainsFunc(s.Env, hasNUL) {
		return fmt.Errorf("%w: the command, an argument, a variable or the directory has a NUL byte", ErrInvalid)
	}
	return s.validateAdopted()
}

// validateAdopted checks what matters also for a process that is already running.
func (s Spec) validateAdopted() error {
	if s.Name == "" {
		return fmt.Errorf("%w: the server's name is empty", ErrInvalid)
	}
	for _, glob := range slices.Concat(s.Spare, s.AllowEnv) {
		if _, err := filepath.Match(glob, ""); err != nil || glob == "" {
			return fmt.Errorf("%w: %q is not a glob", ErrInvalid, glob)
		}
	}
	if s.MaxMemory != 0 && (s.MaxMemory < 1<<20 || s.MaxMemory > 64<<40) {
		return fmt.Errorf("%w: MaxMemory is %d bytes; give from 1 MiB to 64 TiB, such as 512 << 20", ErrInvalid, s.MaxMemory)
	}
	if s.HangTimeout != 0 && s.HangTimeout < minHangTimeout {
		return fmt.Errorf("%w: HangTimeout is %s; give at least %s, such as time.Minute", ErrInvalid, s.HangTimeout, minHangTimeout)
	}
	return notNegative(
		setting{"Grace", int64(s.Grace)}, setting{"ReadyTimeout", int64(s.ReadyTimeout)},
		setting{"IdleTimeout", int64(s.IdleTimeout)}, setting{"MaxLifetime", int64(s.MaxLifetime)},
		setting{"Max", int64(s.Max)}, setting{"Patience", int64(s.Patience)},
	)
}

// environ returns the leader's environment, marker included.
func (s Spec) environ(id events.InstanceID) []string {
	cmd := exec.Cmd{Env: s.Env, Dir: s.Dir}
	if s.AllowEnv != nil {
		inherited := slices.DeleteFunc(os.Environ(), func(entry string) bool {
			name, _, _ := strings.Cut(entry, "=")
			return !slices.ContainsFunc(s.AllowEnv, func(glob string) bool {
				matched, _ := filepath.Match(glob, name) // validated
				return matched || strings.EqualFold(glob, name) && os.Getenv(glob) == os.Getenv(name)
			})
		})
		cmd.Env = append(append([]string{}, inherited...), s.Env...)
	}
	cmd.Env = append(append(cmd.Environ(), s.spareEntry()...), platform.MarkerVariable+"="+string(id))
	return cmd.Environ() // without duplicates: the host may be a server itself
}

// explicitEnv returns what the spec says about the environment, sorted: the allowlist,
// and the variables that the server does not simply inherit.
func (s Spec) explicitEnv() []string {
	if s.AllowEnv != nil {
		return slices.Sorted(slices.Values(slices.Concat([]string{""}, s.AllowEnv, s.Env))) // an empty list is not none
	}
	explicit := slices.DeleteFunc(slices.Clone(s.Env), func(entry string) bool {
		name, value, _ := strings.Cut(entry, "=")
		own, set := os.LookupEnv(name)
		return set && own == value
	})
	slices.Sort(explicit)
	return explicit
}
