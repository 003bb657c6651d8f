//go:build unix

package platform

import (
	"io"
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/internal/sys"
)

// heldOutput is a pipe whose writer, like a spared process, never lets go.
func heldOutput(t *testing.T, as func(*os.File) sys.Pipe) (Output, *os.File) {
	r, w, err := os.Pipe()
	require.NoError(t, err)
	out := &output{pipe: as(r)}
	t.Cleanup(func() { _, _ = out.Close(), w.Close() })
	return out, w
}

func TestFinish(t *testing.T) {
	sys.UseBlockingReads()
	for kind, as := range map[string]func(*os.File) sys.Pipe{"polled": sys.WrapPipe, "attended": sys.WrapStdout} {
		for name, test := range map[string]func(*testing.T, Output, *os.File){
			"keeps what was in the pipe":              finishKeepsWhatWasInThePipe,
			"ends a read under way":                   finishEndsAReadUnderWay,
			"is not held up by a writer that goes on": finishIsNotHeldUpByAWriterThatGoesOn,
			"after Close":                             finishAfterClose,
		} {
			t.Run(kind+"/"+name, func(t *testing.T) {
				out, w := heldOutput(t, as)
				test(t, out, w)
			})
		}
	}
}

func finishKeepsWhatWasInThePipe(t *testing.T, out Output, w *os.File) {
	_, err := w.WriteString("last words")
	require.NoError(t, err)
	out.Finish()
	out.Finish()
	text, err := io.ReadAll(out)
	require.NoError(t, err)
	assert.Equal(t, "last words", string(text))
	require.NoError(t, out.Close())
}

func finishEndsAReadUnderWay(t *testing.T, out Output, w *os.File) {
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

func finishIsNotHeldUpByAWriterThatGoesOn(t *testing.T, out Output, w *os.File) {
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

func finishAfterClose(t *testing.T, out Output, _ *os.File) {
	require.NoError(t, out.Close())
	out.Finish()
	_, err := out.Read(make([]byte, 1))
	require.ErrorIs(t, err, io.EOF)
}
