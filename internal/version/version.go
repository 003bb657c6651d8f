// Package version says which release of mcplc is running.
package version

import "runtime/debug"

const module = "github.com/mcplc/mcplc"

// release is set by the linker in a release build.
var release string

// String returns the release, else the module's version, else "devel".
func String() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, m := range append([]*debug.Module{&info.Main}, info.Deps...) {
			if m.Path == module && m.Replace == nil && m.Version != "" && m.Version != "(devel)" {
				return m.Version
			}
		}
	}
	return "devel"
}

// Host returns the program's main module and its version, or "" if that is mcplc or unknown.
func Host() string {
	info, ok := debug.ReadBuildInfo()
	if !ok || info.Main.Path == module || info.Main.Path == "" {
		return ""
	}
	return info.Main.Path + " " + info.Main.Version
}
