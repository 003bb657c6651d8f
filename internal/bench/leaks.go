//go:build linux

package main

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mark3labs/mcp-go/client"
	mcpgo "github.com/mark3labs/mcp-go/mcp"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/internal/test/fixture"
)

type library string

const (
	withMcplc library = "mcplc"
	withSDK   library = "go-sdk"
	withMcpGo library = "mcp-go"
)

// connectWith starts a server as each library does by default, and returns its close.
// The peers report a server that they had to signal as an error, which is none here.
func connectWith(lib library, dir string, shape fixture.Shape) func() {
	switch command, args := fixture.Command(shape, fixture.Report(dir)); lib {
	case withSDK:
		session := connectSDK(command, args)
		return func() { _ = session.Close() }
	case withMcpGo:
		c := must(client.NewStdioMCPClient(command, nil, args...))
		must(c.Initialize(ctx, mcpgo.InitializeRequest{}))
		return func() { _ = c.Close() }
	}
	eng := open(engine.Options{Dir: dir + ".state"})
	spawnAndGreet(eng, string(shape), shape, fixture.Report(dir))
	return func() { check(eng.Close()) }
}

// leaks reports whether anything of the tree is alive a while after its host has ended.
func leaks(lib library, shape fixture.Shape, end func(*peer)) bool {
	const patience = 10 * time.Second
	dir := newDir()
	defer func() { check(fixture.Sweep(dir)) }()
	end(startRole(string(lib), dir, string(shape)))
	time.Sleep(patience)
	tree := must(fixture.Watch(dir))
	if len(tree) != shape.Size() {
		check(fmt.Errorf("%d processes of %s have reported", len(tree), shape))
	}
	return slices.ContainsFunc(tree, fixture.Process.Alive)
}

func leakMatrix() {
	fmt.Println("\n| shapes that leave nothing | after a clean close | after the host is killed |\n| --- | --- | --- |")
	shapes, endings := fixture.Shapes(), []func(*peer){(*peer).close, (*peer).kill}
	for _, lib := range []library{withMcplc, withSDK, withMcpGo} {
		cells := make([]string, len(endings))
		atOnce(len(endings), func(e int) {
			clean := make([]string, len(shapes))
			atOnce(len(shapes), func(s int) {
				if !leaks(lib, shapes[s], endings[e]) {
					clean[s] = string(shapes[s])
				}
			})
			clean = slices.DeleteFunc(clean, func(name string) bool { return name == "" })
			cells[e] = fmt.Sprintf("%d of %d", len(clean), len(shapes))
			if len(clean) > 0 && len(clean) < len(shapes) {
				cells[e] += ": " + strings.Join(clean, ", ")
			}
		})
		fmt.Printf("| %s | %s |\n", lib, strings.Join(cells, " | "))
	}
}
