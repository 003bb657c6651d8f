// Package oneproc has the program start on one processor. Each that allocates gets pages of
// its own, which a dormant wrapper would keep all day. It imports nothing, and so is
// initialised before the packages that allocate.
package oneproc

import "runtime"

func init() { runtime.GOMAXPROCS(1) }

// Undo is for a command that has work to do.
func Undo() { runtime.SetDefaultGOMAXPROCS() }
