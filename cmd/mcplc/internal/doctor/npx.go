package doctor

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mcplc/mcplc/internal/npx"
	"github.com/mcplc/mcplc/internal/text"
)

// noteRunner tells of a runner such as npx that stays above a server. Memory is what npx was seen to use.
func (r *Report) noteRunner(e entry, memory uint64) {
	words := e.command.Words
	obstacle := npx.Obstacle(r.Log.Dir, npx.Server{Command: words[0], Args: words[1:], Dir: e.command.Dir, Env: e.env})
	const stays = "npx stays in memory as long as the server, only to wait for it"
	var f Finding
	switch {
	case errors.Is(obstacle, npx.ErrNotNpx):
		if runner := otherRunner(words); runner != "" && e.skipsNpx() {
			r.note(e.finding(Npx, "it runs through "+runner+" also under --auto, which leaves out only a plain npx or npm exec", ""))
		}
		return
	case obstacle == nil && e.skipsNpx():
		return
	case obstacle == nil:
		f = e.finding(Npx, stays, e.wrap("--auto"))
	default:
		pkg, _ := e.command.Package()
		if pkg == "" || strings.Contains(pkg, ":") { // an address may hold a secret
			pkg = "PACKAGE"
		}
		f = e.finding(Npx, stays+", also under --auto: "+obstacle.Error(),
			"make its own program the command, and update it yourself, after: "+text.Command("npm", "install", "-g", pkg))
	}
	f.Memory = memory
	if memory > 0 {
		f.Message += "; dropping it would save " + size(memory)
	}
	r.note(f)
}

// skipsNpx reports whether the entry's wrapper has the rule that leaves npx out.
func (e entry) skipsNpx() bool {
	_, flags := e.Wrapper()
	without := strings.Split(strings.Join(e.flag("--without"), ","), ",")
	return (slices.Contains(flags, "--auto") || slices.Contains(flags, "--auto=true")) && !slices.Contains(without, "npx")
}

// otherRunner names the runner of packages that a command begins with, or returns "".
func otherRunner(words []string) string {
	line := strings.Join(append([]string{strings.TrimSuffix(filepath.Base(words[0]), ".exe")}, words[1:]...), " ")
	for _, runner := range []string{"uvx", "pipx", "bunx", "pnpx", "pnpm dlx", "yarn dlx", "cmd /c npx", "sh -c npx", "bash -c npx"} {
		if strings.HasPrefix(line, runner+" ") {
			return runner
		}
	}
	return ""
}
