//go:build unix

package redraw

import "os"

func takesEscapes(*os.File) bool { return os.Getenv("TERM") != "dumb" }
