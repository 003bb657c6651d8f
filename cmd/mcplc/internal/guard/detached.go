package guard

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/term"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/text"
)

// attended reports whether a person is running the host, who may have had it detach things on purpose.
func (c Config) attended() bool {
	onTerminal := term.IsTerminal(int(os.Stdin.Fd())) || term.IsTerminal(int(os.Stdout.Fd()))
	return onTerminal && !c.Restart && !c.Spec.NoDefaultSpare
}

// nameDetached tells in one line what has become of the processes that the host had detached.
func (c Config) nameDetached(left, ended []events.Process) {
	left = slices.DeleteFunc(slices.Clone(left), func(p events.Process) bool { return p.Spared != events.SparedDetached })
	if len(left) > 0 {
		c.Warn(fmt.Sprintf("left running what %s had detached: %s", c.Spec.Name, names(left)))
	}
	if len(ended) > 0 {
		c.Warn(fmt.Sprintf("ended what %s had detached: %s; --spare NAME keeps a program", c.Spec.Name, names(ended)))
	}
}

// names lists each program once, with its pids.
func names(processes []events.Process) string {
	const maxPrograms, maxPIDs = 8, 4
	var programs []string
	pids := map[string][]string{}
	for _, p := range processes {
		if pids[p.Name] == nil {
			programs = append(programs, p.Name)
		}
		pids[p.Name] = append(pids[p.Name], fmt.Sprint(p.PID))
	}
	for i, name := range programs {
		programs[i] = text.Plain(name) + "[" + joinSome(pids[name], maxPIDs, " ") + "]"
	}
	return joinSome(programs, maxPrograms, ", ")
}

func joinSome(words []string, most int, separator string) string {
	if len(words) <= most {
		return strings.Join(words, separator)
	}
	return fmt.Sprintf("%s and %d more", strings.Join(words[:most], separator), len(words)-most)
}
