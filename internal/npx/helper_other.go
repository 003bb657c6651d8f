//go:build !linux

package npx

import (
	"errors"
	"os"
)

func startHelper(string, bool) (*os.File, error) { return nil, errors.ErrUnsupported }

func helperSocket() *os.File { return nil }
