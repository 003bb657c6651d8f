package main

import (
	"bytes"
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"os"
	"strings"
	"time"
	_ "time/tzdata"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/projector"
	"github.com/mcplc/mcplc/store"
)

// night is a made-up history with fixed times: a gateway with a server in a crash
// loop dies at 03:12, and later a client kills a wrapper on its way out.
//
//go:embed testdata/night.jsonl
var night string

func init() {
	// Go reads TZ only on Unix, and the transcripts print times.
	if zone, err := time.LoadLocation(os.Getenv("TZ")); err == nil && os.Getenv("TZ") != "" {
		time.Local = zone
	}
	// append-events [FILE] adds the events of a file, a JSON object a line, to the log. The default is the night.
	scriptCommands["append-events"] = func(ts *testscript.TestScript, _ bool, args []string) {
		lines := night
		if len(args) > 0 {
			lines = ts.ReadFile(args[0])
		}
		var all []events.Event
		for line := range strings.Lines(lines) {
			var e events.Event
			ts.Check(json.Unmarshal([]byte(line), &e))
			all = append(all, e)
		}
		dir := ts.Getenv("MCPLC_DIR")
		ts.Check(os.MkdirAll(dir, 0o700))
		log, err := store.Open(dir, new(projector.Ledgers), store.Options{})
		ts.Check(err)
		err = log.Update(context.Background(), func(emit store.Emit) error {
			for _, e := range all {
				emit(e)
			}
			return nil
		})
		ts.Check(cmp.Or(err, log.Close()))
		report, err := store.Verify(context.Background(), dir, func() store.Projection { return new(projector.Ledgers) })
		if err != nil || len(report.Problems) > 0 {
			ts.Fatalf("the log does not verify: %v %v", err, report.Problems)
		}
	}
	// damage-text FILE TEXT flips a bit of TEXT wherever FILE has it.
	scriptCommands["damage-text"] = func(ts *testscript.TestScript, _ bool, args []string) {
		content, text := []byte(ts.ReadFile(args[0])), []byte(args[1])
		if !bytes.Contains(content, text) {
			ts.Fatalf("%s does not hold %q", args[0], text)
		}
		flipped := append([]byte{text[0] ^ 1}, text[1:]...)
		ts.Check(os.WriteFile(ts.MkAbs(args[0]), bytes.ReplaceAll(content, text, flipped), 0o600))
	}
}
