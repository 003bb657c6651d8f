// Command mcplc runs stdio MCP servers so that they cannot leak, cleans up after
// crashes, and tells what happened from the log.
package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/mcplc/mcplc/cmd/mcplc/internal/oneproc"
)

func main() {
	if len(os.Args) > 1 && os.Args[1] == "run" { // every wrapper would keep the others in memory
		commands = []func() *cobra.Command{newRunCommand}
	} else {
		oneproc.Undo()
	}
	os.Exit(exitStatus(execute(newRootCommand()), os.Stderr))
}
