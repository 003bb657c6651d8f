package main

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/mcplc/mcplc/internal/test/fixture"
)

func init() {
	// until REGEXP PROGRAM ARGS... repeats a program until its stdout matches.
	scriptCommands["until"] = func(ts *testscript.TestScript, _ bool, args []string) {
		wanted := regexp.MustCompile("(?m)" + args[0])
		if !fixture.Eventually(func() bool { return ts.Exec(args[1], args[2:]...) == nil && wanted.MatchString(ts.ReadFile("stdout")) }) {
			ts.Fatalf("stdout never matched %s", args[0])
		}
	}
	// nowhere DIR TEXT... requires that no file below a directory has any of the texts.
	scriptCommands["nowhere"] = func(ts *testscript.TestScript, _ bool, args []string) {
		ts.Check(filepath.WalkDir(ts.MkAbs(args[0]), func(path string, entry fs.DirEntry, err error) error {
			if err != nil || !entry.Type().IsRegular() {
				return err
			}
			data, _ := os.ReadFile(path) // it may have been replaced meanwhile
			for _, text := range args[1:] {
				if bytes.Contains(data, []byte(text)) {
					ts.Fatalf("%s has %q", path, text)
				}
			}
			return nil
		}))
	}
}
