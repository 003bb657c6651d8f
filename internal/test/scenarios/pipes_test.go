package scenarios

import (
	"bytes"
	"io"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/ptr"
	"github.com/mcplc/mcplc/internal/test/fixture"
	"github.com/mcplc/mcplc/internal/test/fixture/rig"
)

func TestTheLeadersExitIsSeenWhileADescendantHoldsItsPipes(t *testing.T) {
	t.Parallel()
	withAndWithoutKeeper(t, func(t *testing.T, r *rig.Rig) {
		spec, tree := r.Spec(fixture.Grandchild,
			fixture.Stdout("last words"), fixture.Stderr("out of cheese"), fixture.ExitAtOnce, fixture.Status(7))
		spec.Grace = time.Hour // so that the child is certain to outlast the leader
		srv := r.Spawn(r.Open(), spec)

		exit := r.Wait(srv)
		assert.Equal(t, ptr.To(7), exit.Code)
		assert.Empty(t, exit.Cause)
		assert.Contains(t, exit.Stderr, "out of cheese")
		child := tree.Find(fixture.Child)
		if runtime.GOOS != "windows" { // which has no SIGTERM to sit out
			assert.True(t, child.Alive())
		}

		require.NoError(t, child.Signal(os.Kill))
		r.Until("the tree is gone", func() bool { return ended(srv) })
		output, err := io.ReadAll(srv.Stdout())
		require.NoError(t, err)
		assert.Equal(t, "last words\n", string(output))
		assert.Equal(t, ptr.To(7), r.Await(srv.ID(), events.Exited).ExitCode)
	})
}

// stuckWriter is a sink that nobody reads.
type stuckWriter struct{ until <-chan struct{} }

func (w stuckWriter) Write(p []byte) (int, error) {
	<-w.until
	return len(p), nil
}

func TestAFloodOnStderrThatNobodyReads(t *testing.T) {
	t.Parallel()
	if !fixture.Alone(t) {
		return
	}
	const flood = 64 << 20
	r := rig.New(t)
	eng := r.Open()
	spec, _ := r.Spec(fixture.Polite, fixture.Spew(flood), fixture.Stderr("the end"))
	spec.Stderr = stuckWriter{t.Context().Done()}
	before := heapInUse()

	srv := r.Spawn(eng, spec)
	answer, err := r.Greet(srv).Call("echo", "still here")
	require.NoError(t, err)
	assert.Equal(t, "still here", answer)
	assert.Less(t, heapInUse()-before, int64(flood/16))

	require.NoError(t, srv.Stop(r.Context()))
	tail := r.Await(srv.ID(), events.Exited).Stderr
	assert.Contains(t, tail, "the end")
	assert.LessOrEqual(t, len(tail), 8<<10)
}

func heapInUse() int64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestEveryBytePassesUnchanged(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	spec, _ := r.Spec(fixture.Polite, fixture.Cat)
	srv := r.Spawn(r.Open(), spec)
	sent := []byte(`{"jsonrpc":"2.0","id":1,"method":"ping"}` + "\r\nnot JSON\n\x00\xff" + strings.Repeat(`{"[\`, 1<<18))
	go func() {
		_, _ = srv.Stdin().Write(sent)
		_ = srv.Stdin().Close()
	}()
	received, err := io.ReadAll(srv.Stdout())
	require.NoError(t, err)
	assert.True(t, bytes.Equal(sent, received), "sent %d bytes and received %d other ones", len(sent), len(received))
}

func TestACrashRecordsWhatWasLeftUnanswered(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	spec, _ := r.Spec(fixture.Polite)
	srv := r.Spawn(r.Open(), spec)
	client := r.Greet(srv)
	require.NoError(t, client.Begin("hang", ""))
	require.NoError(t, client.Begin("crash", ""))

	r.Await(srv.ID(), events.Ready)
	exited := r.Await(srv.ID(), events.Exited)
	require.Len(t, exited.Requests, 2)
	assert.Equal(t, "hang", exited.Requests[0].Tool)
	assert.Equal(t, "crash", exited.Requests[1].Tool)
	assert.Contains(t, exited.Stderr, "crashing as asked")
}
