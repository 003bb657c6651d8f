package guard

import "golang.org/x/sys/unix"

// forbidCore holds even where cores go to a program, which no limit applies to.
func forbidCore() { _ = unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0) }
