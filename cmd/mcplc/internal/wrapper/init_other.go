//go:build !linux

package wrapper

import "errors"

// IsInit reports whether this is the first process of a container.
func IsInit() bool { return false }

// Init is for Linux only.
func Init() (status int, err error) { return 0, errors.ErrUnsupported }
