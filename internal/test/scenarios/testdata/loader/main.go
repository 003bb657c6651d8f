// Loader notes each of its starts in the file $STARTS, and runs the plugin $LIBRARY.
package main

import (
	"log"
	"os"
	"plugin"
)

func main() {
	starts, err := os.OpenFile(os.Getenv("STARTS"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		log.Fatal(err)
	}
	_, _ = starts.WriteString("started\n")
	library, err := plugin.Open(os.Getenv("LIBRARY"))
	if err != nil {
		log.Fatal(err)
	}
	serve, err := library.Lookup("Serve")
	if err != nil {
		log.Fatal(err)
	}
	serve.(func())()
}
