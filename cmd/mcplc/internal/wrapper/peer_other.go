//go:build !darwin

package wrapper

// stdinPeer returns 0: only macOS is asked who has the other end of stdin.
func stdinPeer() int { return 0 }
