//go:build unix

package view

import "os"

func enableEscapes(*os.File) bool { return os.Getenv("TERM") != "dumb" }
