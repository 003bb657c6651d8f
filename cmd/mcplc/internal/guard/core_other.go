//go:build unix && !linux

package guard

// forbidCore has nothing to do: no signal that [DieOf] can use here leaves one.
func forbidCore() {}
