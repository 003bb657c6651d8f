//go:build !linux

package sys

import "os"

// Only Linux lets a pipe grow, and a blocked read of one be called off.

func widen(*os.File) {}

func makeBlocking(f *os.File) Pipe { return WrapPipe(f) }
