//go:build unix

package platform

import (
	"io"
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/internal/pipes"
)

// heldOutput is a pipe whose writer, like a spared process, never lets go.
func heldOutput(t *testing.T) (Output, *os.File) {
	r, w, err := os.Pipe()
	require.NoError(t, err)
	t.Cleanup(func() { _, _ = r.Close(), w.Close() })
	return &output{pipe: pipes.Wrap(r)}, w
}

func TestFinishKeepsWhatWasInThePipe(t *testing.T) {
	out, w := heldOutput(t)
	_, err := w.WriteString("last words")
	require.NoError(t, err)
	out.Finish()
	out.Finish()
	text, err := io.ReadAll(out)
	require.NoError(t, err)
	assert.Equal(t, "last words", string(text))
	require.NoError(t, out.Close())
}

func TestFinishEndsAReadUnderWay(t *testing.T) {
	out, w := heldOutput(t)
	copied, sink := io.Pipe()
	go func() {
		_, err := io.Copy(sink, out)
		sink.CloseWithError(err)
	}()
	_, err := w.WriteString("1")
	require.NoError(t, err)
	_, err = copied.Read(make([]byte, 1))
	require.NoError(t, err)
	_, err = w.WriteString("2")
	require.NoError(t, err)
	out.Finish()
	rest, err := io.ReadAll(copied)
	require.NoError(t, err)
	assert.Equal(t, "2", string(rest))
}

func TestFinishIsNotHeldUpByAWriterThatGoesOn(t *testing.T) {
	out, w := heldOutput(t)
	refused := make(chan error)
	go func() {
		var err error
		for chunk := make([]byte, 1<<16); err == nil; {
			_, err = w.Write(chunk)
		}
		refused <- err
	}()
	_, err := out.Read(make([]byte, 1))
	require.NoError(t, err)
	out.Finish()
	require.ErrorIs(t, <-refused, syscall.EPIPE)
	n, err := io.Copy(io.Discard, out)
	require.NoError(t, err)
	assert.Less(t, n, int64(2*maxLeftover))
}

func TestFinishAfterClose(t *testing.T) {
	out, _ := heldOutput(t)
	require.NoError(t, out.Close())
	out.Finish()
	_, err := out.Read(make([]byte, 1))
	require.ErrorIs(t, err, io.EOF)
}
