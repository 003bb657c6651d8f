package frames

import (
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// sifted returns what the client gets of a server's output, what is diverted, and the excerpts.
func sifted(t *testing.T, output string) (passed, diverted string, excerpts []string) {
	c := NewConn()
	c.Attach(io.Discard, strings.NewReader(output))
	c.DivertNoise(func(piece []byte, excerpt string) {
		diverted += string(piece)
		if excerpt != "" {
			excerpts = append(excerpts, excerpt)
		}
	})
	got, err := io.ReadAll(c)
	require.NoError(t, err)
	return string(got), diverted, excerpts
}

func TestAMessageIsNoNoiseHoweverItIsWritten(t *testing.T) {
	long := strings.Repeat("x", 3*noiseWindow)
	for name, message := range map[string]string{
		"the version last":    `{"result":{},"id":1,"jsonrpc":"2.0"}` + "\n",
		"spaces and CRLF":     ` { "jsonrpc": "2.0", "method": "a" }` + "\r\n",
		"a batch":             `[{"jsonrpc":"2.0","id":1,"result":{}}]` + "\n",
		"a long one":          `{"result":{"a":"` + long + `"},"jsonrpc":"2.0","id":1}` + "\n",
		"no version":          `{"id":1,"result":{}}` + "\n",
		"JSON-RPC 1.0's form": `{"id":1,"result":{},"error":null}` + "\n",
	} {
		t.Run(name, func(t *testing.T) {
			passed, diverted, _ := sifted(t, "before\n"+message+"after")
			require.Equal(t, message, passed)
			require.Equal(t, "before\nafter", diverted)

			passed, diverted, _ = sifted(t, byteOrderMark+message)
			require.Equal(t, message, passed)
			require.Equal(t, byteOrderMark, diverted)
		})
	}
}

func TestALogLineIsNoise(t *testing.T) {
	for line, excerpt := range map[string]string{
		`{"id":1}`:                            `{"id":1}`,
		`{"id":1,"error":"a","level":50}`:     `{"id":1,"error":"a","level":50}`,
		`sent {"jsonrpc":"2.0","result":"a"}`: "sent {...}",
	} {
		passed, diverted, excerpts := sifted(t, line+"\n")
		require.Empty(t, passed)
		require.Equal(t, line+"\n", diverted)
		require.Equal(t, []string{excerpt}, excerpts)
	}
}
