//go:build unix

package platform

import (
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"sync"

	"github.com/mcplc/mcplc/platform/internal/keeper"
)

// inPlugin is decided while this package is initialised, when plugin.Open is on the
// stack. Later, nothing tells a plugin from its host.
var inPlugin = func() bool {
	var callers [32]uintptr
	frames := runtime.CallersFrames(callers[:runtime.Callers(0, callers[:])])
	for {
		frame, more := frames.Next()
		if frame.Function == "plugin.open" || !more {
			return frame.Function == "plugin.open"
		}
	}
}()

// hostCannotKeep says why starting this executable again would not give a keeper,
// but a second copy of some other program.
var hostCannotKeep = sync.OnceValue(func() error {
	if inPlugin {
		return errors.New("the engine is in a plugin")
	}
	if keeper.Privileged() {
		return errors.New("the host is setuid, setgid or has file capabilities")
	}
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, s := range info.Settings {
			if s.Key == "-buildmode" && s.Value != "exe" && s.Value != "pie" {
				return fmt.Errorf("the engine was built with -buildmode=%s", s.Value)
			}
		}
	}
	return nil
})

// KeeperExecutable returns the program to start as a keeper or a helper: the chosen one, or else the host's own.
func KeeperExecutable(chosen string) (string, error) {
	if chosen != "" {
		return chosen, nil
	}
	if err := hostCannotKeep(); err != nil {
		return "", fmt.Errorf("%w; set KeeperPath to an mcplc binary", err)
	}
	return keeper.Executable()
}
