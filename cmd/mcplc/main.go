// Command mcplc runs stdio MCP servers so that they cannot leak, cleans up after
// crashes, and tells what happened from the log.
package main

import (
	"os"
)

func main() {
	os.Exit(exitStatus(execute(newRootCommand()), os.Stderr))
}
