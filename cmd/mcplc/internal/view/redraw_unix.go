//go:build unix

package view

import "os"

func takesEscapes(*os.File) bool { return os.Getenv("TERM") != "dumb" }
