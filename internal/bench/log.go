//go:build linux

package main

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"path/filepath"
	"sync"
	"time"

	"github.com/google/uuid"
	"go.etcd.io/bbolt"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/fixture"
	"github.com/mcplc/mcplc/projector"
	"github.com/mcplc/mcplc/store"
)

const million = 1_000_000

// sample is the log of a real run, which the long histories repeat with new ids.
var sample = sync.OnceValue(func() (all []events.Event) {
	dir := newDir()
	eng := open(engine.Options{Dir: dir, Grace: 100 * time.Millisecond})
	for _, shape := range []fixture.Shape{fixture.Polite, fixture.Deaf, fixture.Launcher} {
		check(spawnAndGreet(eng, string(shape), shape).Stop(ctx))
	}
	check(eng.Close())
	scan(dir, func(e *events.Event) { all = append(all, *e) })
	return all
})

func scan(dir string, visit func(*events.Event)) {
	check(must(store.NewReader(dir)).Scan(ctx, 1, func(e *events.Event) error {
		visit(e)
		return nil
	}))
}

var longHistory = sync.OnceValue(func() string { return writeHistory(million) })

// writeHistory writes whole runs until there are n events, and keeps them all.
func writeHistory(n int) string {
	const history = 1 << 30
	dir := newDir()
	check(open(engine.Options{Dir: dir, History: history}).Close())
	log := must(store.Open(dir, &projector.Ledgers{}, store.Options{History: history}))
	for written := 0; written < n; {
		check(log.Update(ctx, func(emit store.Emit) error {
			for range 100 {
				run, instance := events.RunID(uuid.NewString()), events.InstanceID("")
				for _, e := range sample() {
					if e.Kind == events.SpawnRequested {
						instance = events.InstanceID(uuid.NewString())
					}
					e.Run, e.Time = run, time.Now()
					if e.Instance != "" {
						e.Instance = instance
					}
					emit(e)
					written++
				}
			}
			return nil
		}))
	}
	check(log.Close())
	return dir
}

func openLongHistory() {
	opening := func(dir string) time.Duration {
		var eng *engine.Engine
		defer func() { check(eng.Close()) }()
		return timed(func() { eng = open(engine.Options{Dir: dir}) })
	}
	long := longHistory()
	compare("`Open` with a million events of history; with an empty log", 301, target{atMost: 1.5},
		func() time.Duration { return opening(long) },
		func() time.Duration {
			dir := newDir()
			opening(dir) // creating the files is not part of it
			return opening(dir)
		})
}

func appends() {
	const writers, each = 64, 50
	event := sample()[2]
	hammer := func(appendOne func() error) time.Duration {
		return timed(func() {
			atOnce(writers, func(int) {
				for range each {
					check(appendOne())
				}
			})
		}) / (writers * each)
	}
	compare("a durable append from 64 goroutines; one bbolt `Update` each", 7, target{faster: 8}, func() time.Duration {
		log := must(store.Open(newDir(), &projector.Ledgers{}, store.Options{}))
		defer log.Close()
		return hammer(func() error {
			return log.Update(ctx, func(emit store.Emit) error {
				emit(event)
				return nil
			})
		})
	}, func() time.Duration {
		db := must(bbolt.Open(filepath.Join(newDir(), "plain.db"), 0o600, nil))
		defer db.Close()
		return hammer(func() error {
			return db.Update(func(tx *bbolt.Tx) error {
				bucket := must(tx.CreateBucketIfNotExists([]byte("events")))
				return bucket.Put(binary.BigEndian.AppendUint64(nil, must(bucket.NextSequence())), must(events.Encode(&event)))
			})
		})
	})
}

// folding reads every event from the files, checks it and folds it, with no snapshot.
func folding(dir string) trial {
	return func() time.Duration {
		var ledgers projector.Ledgers
		took := timed(func() { scan(dir, ledgers.Apply) })
		if folded, last := ledgers.View().Seq, must(must(store.NewReader(dir)).Last()); folded != last {
			check(fmt.Errorf("folded %d of %d events", folded, last))
		}
		return took
	}
}

func fold() {
	var lines bytes.Buffer
	encoder := json.NewEncoder(&lines)
	scan(longHistory(), func(e *events.Event) { check(encoder.Encode(e)) })
	compare("folding a million events from disk; decoding them with `encoding/json` in memory", 3, target{faster: 3}, folding(longHistory()), func() time.Duration {
		return timed(func() {
			for line := range bytes.Lines(lines.Bytes()) {
				var e events.Event
				check(json.Unmarshal(line, &e))
			}
		})
	})
}
