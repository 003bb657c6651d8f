package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"runtime"
	"slices"
	"strings"

	"github.com/mcplc/mcplc/cmd/mcplc/internal/clients"
	"github.com/mcplc/mcplc/cmd/mcplc/internal/naming"
	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/catalogue"
	"github.com/mcplc/mcplc/internal/text"
	"github.com/mcplc/mcplc/platform"
	"github.com/mcplc/mcplc/projector"
	"github.com/mcplc/mcplc/store"
)

// Look examines clients' files and a state directory. What it cannot read is a finding.
func Look(ctx context.Context, paths []string, dir string) *Report {
	r := &Report{Files: []string{}, Findings: []Finding{}, Notes: []Finding{}, Leaks: []Leak{}, Containment: containment()}
	r.lookAtSystem()
	var entries []entry
	for _, path := range paths {
		entries = append(entries, r.lookAtFile(path)...)
	}
	recorded, complete := r.lookAtLog(ctx, dir)
	r.lookAtProcesses(entries, recorded, complete)
	r.lookAtCatalogue(dir)
	return r
}

// lookAtCatalogue names the lazy servers that start in nearly every session all the same.
func (r *Report) lookAtCatalogue(dir string) {
	for _, server := range catalogue.Servers(dir) {
		if server.KeepsMissing() {
			r.note(Finding{
				Kind: Misses, Server: server.Name,
				Message: fmt.Sprintf("it keeps missing the catalogue (%d of %d sessions), last because %s", server.Misses, server.Hits+server.Misses, server.LastMiss),
				Fix: "keep that the same between sessions; its entries are in: " +
					text.Command(append([]string{"mcplc", "catalogue"}, text.ServerArgs(&server.Scope, server.Name)...)...),
			})
		}
	}
}

// entry is a stdio server of a client's file.
type entry struct {
	clients.Server
	file    string
	command serverCommand
	env     []string
	refusal error // why wrap would leave it as it is
}

func (e entry) finding(kind Kind, message, fix string) Finding {
	return Finding{Kind: kind, Server: e.Label(), File: e.file, Message: message, Fix: fix}
}

// name is what the log calls the server.
func (e entry) name() string { return cmp.Or(e.Name, naming.Server(e.command.Words)) }

// wrap returns the command that wraps the entry.
func (e entry) wrap(flags ...string) string {
	return text.Command(slices.Concat([]string{"mcplc", "wrap"}, flags, []string{"--server", e.Name, e.file})...)
}

// flag returns the values that the entry's wrapper has for a flag.
func (e entry) flag(name string) (values []string) {
	_, flags := e.Wrapper()
	for i, word := range flags {
		if value, ok := strings.CutPrefix(word, name+"="); ok {
			values = append(values, value)
		} else if word == name && i+1 < len(flags) {
			values = append(values, flags[i+1])
		}
	}
	return values
}

// split takes the remedy off an error of package clients.
func split(err error, fallback string) (message, fix string) {
	message, fix, _ = strings.Cut(err.Error(), "; ")
	return message, cmp.Or(fix, fallback)
}

// lookAtFile returns the entries whose command line is known. Those that are disabled are
// among them, as they may have leaked before.
func (r *Report) lookAtFile(path string) (entries []entry) {
	file, err := clients.Load(path)
	if err != nil {
		message, fix := split(err, "mend the file; its servers were not looked at")
		r.find(Finding{Kind: BadFile, File: path, Message: strings.TrimPrefix(message, path+": "), Fix: fix})
		return nil
	}
	if len(file.Servers)+len(file.Indirect) > 0 {
		r.Files = append(r.Files, path)
	}
	for _, name := range file.Indirect {
		r.note(Finding{Kind: CannotWrap, Server: name, File: path, Message: "unprotected: its command is not in this file", Fix: guardIt})
	}
	plan := file.Wrap(clients.Wrapping{Binary: ownBinary()}) // which writes nothing
	for i, server := range file.Servers {
		e := entry{Server: server, file: path, refusal: plan.Results[i].Reason}
		if server.Problem != nil && server.Enabled {
			message, fix := split(server.Problem, "mend the entry")
			r.find(e.finding(BadEntry, message, fix))
		}
		if server.Problem != nil || server.Transport != clients.Stdio {
			continue
		}
		launch, unresolved := file.Resolve(server)
		if server.Enabled {
			r.lookAtEntry(e, launch, unresolved)
		}
		if launch.Command != "" {
			e.command = serverCommand{Words: append([]string{launch.Command}, launch.Args...), Dir: launch.Dir}
			e.env = launch.Environ()
			entries = append(entries, e)
		}
	}
	return entries
}

const guardIt = "start its client with 'mcplc guard -- CLIENT'"

func (r *Report) lookAtEntry(e entry, launch clients.Launch, unresolved error) {
	r.Servers++
	switch {
	case e.Wrapped:
		r.Wrapped++
	case e.NoWrap != nil:
		message, fix := split(e.NoWrap, guardIt)
		r.note(e.finding(CannotWrap, "unprotected: "+message, fix))
	case e.refusal != nil:
		message, fix := split(e.refusal, guardIt)
		r.find(e.finding(Unprotected, "not protected, and cannot be wrapped as it is: "+message, fix))
		return // its command may be a whole line
	default:
		r.find(e.finding(Unprotected, "not protected, so it can outlive its client", e.wrap("--auto")))
	}
	if e.NoWrap != nil {
		return // its command may be found in another place, such as a container
	}
	// A variable that only the client knows, such as a token, seldom bears on the command.
	setsPath := slices.ContainsFunc(launch.Env, func(pair string) bool { return strings.HasPrefix(pair, "PATH=") })
	if unresolved != nil && (launch.Command != e.Command || setsPath || strings.ContainsAny(e.Command+launch.Dir, "${")) {
		message, _ := split(unresolved, "")
		r.note(e.finding(Unchecked, "its command was not looked for: "+message, ""))
		return
	}
	for _, c := range []struct {
		command string
		gone    Kind
		fix     string
	}{
		{launch.Mcplc, NoMcplc, e.wrap("--binary", ownBinary())},
		{launch.Command, NoCommand, "install it, or correct or remove the entry"},
	} {
		if c.command == "" {
			continue
		}
		if _, err := launch.Find(c.command); errors.Is(err, fs.ErrPermission) {
			r.find(e.finding(c.gone, c.command+" may not be executed", "make it an executable file"))
		} else if err != nil {
			program, _, _ := strings.Cut(c.command, " -") // the rest may hold a secret
			r.find(e.finding(c.gone, program+" is not found", c.fix))
		} else if problem, fix := e.ShortPath(launch, c.command); problem != "" {
			r.find(e.finding(ShortPath, problem, fix))
		}
	}
}

func ownBinary() string {
	path, _ := clients.OwnBinary() // under go run there is none to offer
	return cmp.Or(path, "PATH")
}

// containment tells what would hold a server that this process started.
func containment() events.Containment {
	if runtime.GOOS == "windows" {
		return events.ContainedByJob
	} else if !platform.Local().Adopts() {
		return events.ContainedByWatcher
	}
	// Without a keeper, nothing but pipes is made before the start.
	if child, err := platform.Prepare(platform.Plan{Instance: "doctor", NoKeeper: true}); err == nil {
		defer child.Release()
		if _, box := child.Holders(); box != "" {
			return events.ContainedByKeeperCgroup
		}
	}
	return events.ContainedByKeeper
}

// lookAtLog returns the pids that the ledgers have, and whether those are all.
func (r *Report) lookAtLog(ctx context.Context, dir string) (recorded map[int]bool, complete bool) {
	verified, err := store.Verify(ctx, dir, func() store.Projection { return new(projector.Ledgers) })
	if errors.Is(err, fs.ErrNotExist) { // nothing has run yet
		err = nil
	}
	status, unread := engine.Inspect(ctx, dir)
	err = cmp.Or(err, unread)
	r.Log = Log{Dir: dir, Events: verified.Events, Sound: err == nil && len(verified.Problems) == 0}
	if len(verified.Problems) > 0 {
		r.find(Finding{
			Kind: BadLog, Message: fmt.Sprint("the log is damaged: ", verified.Problems[0]),
			Fix: "'mcplc verify' lists the damage, and 'mcplc reap' repairs what servers need",
		})
	} else if err != nil {
		message, fix := split(err, "make it readable, or name another with --dir or MCPLC_DIR")
		r.find(Finding{Kind: BadLog, Message: message, Fix: fix})
	}
	for _, in := range status.Orphans {
		if in.Abandoned {
			f := Finding{Kind: Orphan, Server: in.Server, Message: "its owner died and left it in the log", Fix: "mcplc reap", Memory: in.Memory}
			if in.State == projector.Stuck {
				f.Message = "it could not be ended: " + in.Reason
			}
			r.find(f)
		}
	}
	recorded = map[int]bool{}
	for _, in := range slices.Concat(status.Active, status.Orphans, status.Shared) {
		for _, p := range in.Processes {
			recorded[p.PID] = true
		}
	}
	return recorded, unread == nil
}
