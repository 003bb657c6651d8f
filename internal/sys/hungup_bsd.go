//go:build unix && !linux

package sys

// halfClosed adds nothing: the BSDs report a socket that was shut down as POLLHUP.
const halfClosed = 0
