package main

import (
	"flag"
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/mcplc/mcplc/cmd/mcplc/internal/oneproc"
	"github.com/mcplc/mcplc/internal/test/fixture"
)

// programs are what a transcript can exec. A test file adds its own in an init.
var programs = map[string]func(){"mcplc": main}

func TestMain(m *testing.M) {
	oneproc.Undo()
	fixture.Main()
	_ = flag.Set("test.parallel", "6") // the tests mostly wait
	testscript.Main(m, programs)
}

// scriptCommands are the transcripts' own commands. A test file adds its own in an init.
var scriptCommands = map[string]func(ts *testscript.TestScript, neg bool, args []string){
	// status N PROGRAM ARGS... is exec for a program that must exit with status N.
	"status": func(ts *testscript.TestScript, _ bool, args []string) {
		got := "exit status 0"
		if err := ts.Exec(args[1], args[2:]...); err != nil {
			got = err.Error()
		}
		if got != "exit status "+args[0] {
			ts.Fatalf("got %s, want %s", got, args[0])
		}
	},
}

func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir:                 "testdata/script",
		RequireExplicitExec: true,
		Cmds:                scriptCommands,
		Setup: func(env *testscript.Env) error {
			env.Setenv("MCPLC_DIR", filepath.Join(env.WorkDir, "state"))
			env.Setenv("HOME", filepath.Join(env.WorkDir, "home"))
			env.Setenv("AppData", filepath.Join(env.WorkDir, "home", "AppData"))
			env.Setenv("TZ", "UTC")
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			return nil
		},
	})
}
