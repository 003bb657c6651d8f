package clients

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/mcplc/mcplc/internal/text"
)

// Warnings returns what the change does beyond the servers' lifecycle, each with its remedy.
func (c *Change) Warnings() (warnings []string) {
	var effects []string
	affected := map[string][]string{}
	localPath := false
	for _, r := range c.Results {
		own := r.surprises
		if r.Outcome == Wrapped && r.Server.client.effects != nil {
			own = slices.Concat(own, r.Server.client.effects(r.Server))
		}
		for _, effect := range own {
			if affected[effect] == nil {
				effects = append(effects, effect)
			}
			affected[effect] = append(affected[effect], r.Server.Label())
		}
		if r.Outcome == Updated {
			if dropped := droppedFlags(r.Server.wrapper, r.wrapper); dropped != nil {
				warnings = append(warnings, r.Server.Label()+" loses "+text.Command(dropped...)+"; to keep a flag, give it again")
			}
		}
		if r.Outcome == Wrapped || r.Outcome == Updated {
			localPath = localPath || slices.ContainsFunc(r.wrapper, func(word string) bool {
				return isFullPath(strings.TrimPrefix(word, "--dir=")) && !slices.Contains(r.Server.wrapper, word)
			})
		}
	}
	for _, effect := range effects {
		warnings = append(warnings, strings.Join(affected[effect], ", ")+": "+effect)
	}
	if localPath && trackedByGit(c.File.Path) {
		warnings = append(warnings, "git tracks this file, and a path of this machine will not work on another; "+
			"do not commit the change, or use --binary mcplc (and --dir=~/PATH, if any) and have everyone install mcplc")
	}
	return warnings
}

const leaveUnwrapped = "leave a server unwrapped, with --except or 'mcplc unwrap --server'"

// malwareCheck is for a client that looks a package up only if one of these runners is the command.
func malwareCheck(s *Server, client string, runners ...string) []string {
	if !slices.Contains(runners, strings.TrimSuffix(programName(s.Command), ".cmd")) {
		return nil
	}
	return []string{client + " does not check the package of a wrapped server for malware; to keep the check, " + leaveUnwrapped}
}

func gooseEffects(s *Server) []string { return malwareCheck(s, "Goose", "npx", "uvx") }

func hermesEffects(s *Server) []string {
	effects := malwareCheck(s, "hermes-agent", "npx", "uvx", "pipx")
	if slices.Contains([]string{"npx", "npm", "node"}, s.Command) {
		effects = append(effects, "hermes-agent finds "+s.Command+" outside PATH, and mcplc does not; if it is not on hermes-agent's PATH, give its full path")
	}
	return effects
}

func claudeDesktopEffects(*Server) []string {
	if runtime.GOOS != "darwin" {
		return nil
	}
	return []string{"under Claude Desktop, macOS may ask again for privacy permissions, and then grants them to mcplc and so to every wrapped server; " +
		"to keep them apart, " + leaveUnwrapped}
}

// trackedByGit reports false where git cannot tell.
func trackedByGit(path string) bool {
	path, err := filepath.Abs(path)
	if err == nil {
		path, err = filepath.EvalSymlinks(path)
	}
	if err != nil || !inRepository(path) { // on a Mac without git, running it opens a dialog
		return false
	}
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	// A repository's own core.fsmonitor would name a program for ls-files to run.
	git := exec.CommandContext(ctx, "git", "-c", "core.fsmonitor=", "--literal-pathspecs", "ls-files", "--error-unmatch", "--", filepath.Base(path))
	git.Dir = filepath.Dir(path)
	return git.Run() == nil
}

func inRepository(path string) bool {
	for dir := filepath.Dir(path); dir != path; path, dir = dir, filepath.Dir(dir) {
		if _, err := os.Lstat(filepath.Join(dir, ".git")); err == nil {
			return true
		}
	}
	return false
}
