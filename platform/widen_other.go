//go:build !linux

package platform

import "os"

// widen does nothing where a pipe's size is not the caller's to choose.
func widen(*os.File) {}
