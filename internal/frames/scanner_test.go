package frames

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/mcplc/mcplc/internal/text"
)

func scan(stream []byte, chunk int) (found []Frame) {
	var s Scanner
	for p := range slices.Chunk(stream, chunk) {
		s.Scan(p, func(f Frame) { found = append(found, f) })
	}
	return found
}

var lines = map[string][]Frame{
	`{"jsonrpc":"2.0","id":1,"method":"ping"}`: {{Kind: Request, ID: "1", Method: "ping"}},
	` { "params" : {"arguments":{"name":"x","id":[9,"]}\\"]}, "name":"a\"b"}, "method":"tools\/call", "\u0069d":"\u0061", "jsonrpc":"2.0" }` + "\r": {
		{Kind: Request, ID: `"a"`, Method: "tools/call", Tool: `a"b`}},
	`{"jsonrpc":"2.0","id":2,"method":"prompts/get","params":{"name":"p"}}`:             {{Kind: Request, ID: "2", Method: "prompts/get"}},
	`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":1.0e1}}`: {{Kind: Notification, Method: MethodCancelled, Cancels: "10"}},
	`{"jsonrpc":"2.0","id":null,"method":"m","params":[{"id":1}]}`:                      {{Kind: Notification, Method: "m"}},
	`{"jsonrpc":"2.0","id":12345678901234567890,"result":null,"error":null}`:            {{Kind: Result, ID: "12345678901234567890"}},
	`[{"jsonrpc":"2.0","id":"1","result":{"method":"x"}},7,[],{"jsonrpc":"2.0","id":null,"error":{}}]`: {
		{Kind: Result, ID: `"1"`}, {Kind: Error}},
	`{"jsonrpc":"2.0","id":"` + strings.Repeat("i", 2000) + `","method":"` + strings.Repeat(`\u00e9`, 300) + `"}`: {
		{Kind: Request, Method: strings.Repeat("é", maxName/2) + "..."}},
	`{"level":"error","id":1,"error":"a log line"}`: nil,
	`sent {"jsonrpc":"2.0","id":1,"result":{}}`:     nil,
	`{'jsonrpc':'2.0','id':1,'result':{}}`:          nil,
	`{"jsonrpc":"2.0","id":1,"result":{"cut":"of\`:  nil,
	`[INFO] listening`:                              nil,
	``:                                              nil,
}

func TestScannerInAnyChunking(t *testing.T) {
	next := Frame{Kind: Notification, Method: "next"}
	for line, want := range lines {
		stream := []byte(line + "\n" + `{"jsonrpc":"2.0","method":"next"}` + "\n")
		for chunk := 1; chunk <= min(len(stream), 200); chunk++ {
			require.Equal(t, append(slices.Clone(want), next), scan(stream, chunk), "%s in chunks of %d", line, chunk)
		}
	}
}

func TestLongStringsEndWhereJSONSays(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var text strings.Builder
		for range rapid.IntRange(1, 12).Draw(t, "runs") {
			unit := rapid.SampledFrom([]string{`"`, `\`, `\"`, `"a":`, "x", "¢Ü", "}"}).Draw(t, "unit")
			text.WriteString(strings.Repeat(unit, rapid.IntRange(1, 300).Draw(t, "times")))
		}
		quoted, err := json.Marshal(text.String())
		require.NoError(t, err)
		stream := line(`"result":[%s,%[1]s],"x":%[1]s,"id":1`, quoted)
		require.Equal(t, []Frame{{Kind: Result, ID: "1"}}, scan(stream, rapid.IntRange(200, 5000).Draw(t, "chunk")))
	})
}

func TestLongMessagesAllocateNothing(t *testing.T) {
	for _, start := range []string{`{"id":"`, `{"`, `{"params":{"name":"`, `{"result":{"text":"`, `{"result":[[`} {
		var s Scanner
		chunk := bytes.Repeat([]byte(`[[[[[[[[[[[[[[\\`), 4096)
		s.Scan([]byte(start), nil)
		assert.Zero(t, testing.AllocsPerRun(20, func() { s.Scan(chunk, nil) }), start)
		assert.LessOrEqual(t, len(s.token), maxToken)
		assert.True(t, s.Partial())
	}
}

// decode is the scanner's job done by encoding/json, for one valid line.
func decode(line []byte) (found []Frame) {
	var batch []json.RawMessage
	if json.Unmarshal(line, &batch) != nil {
		batch = []json.RawMessage{line}
	}
	str := func(raw json.RawMessage) (s string) {
		_ = json.Unmarshal(raw, &s)
		return text.Clip(s, maxName)
	}
	set := func(raw json.RawMessage) bool { return raw != nil && string(raw) != "null" }
	for _, raw := range batch {
		var top, params map[string]json.RawMessage
		_ = json.Unmarshal(raw, &top)
		_ = json.Unmarshal(top["params"], &params)
		m := message{
			versioned: str(top["jsonrpc"]) == "2.0", hasID: set(top["id"]), hasError: set(top["error"]),
			hasResult: top["result"] != nil, hasMethod: bytes.HasPrefix(top["method"], []byte(`"`)),
			id: ParseID(top["id"]), requestID: ParseID(params["requestId"]), method: str(top["method"]), name: str(params["name"]),
		}
		if f, ok := m.frame(); ok {
			found = append(found, f)
		}
	}
	return found
}

func FuzzScanner(f *testing.F) {
	for line := range lines {
		f.Add([]byte(line), uint8(2))
	}
	f.Fuzz(func(t *testing.T, stream []byte, chunk uint8) {
		var byLine []Frame
		for line := range bytes.Lines(stream) {
			found := scan(line, len(line))
			if json.Valid(line) {
				require.Equal(t, decode(line), found)
			}
			byLine = append(byLine, found...)
		}
		require.Equal(t, byLine, scan(stream, int(chunk)+1))
		for _, f := range byLine {
			require.True(t, f.ID == "" || json.Valid([]byte(f.ID)), f.ID)
		}
	})
}

func BenchmarkScanner(b *testing.B) {
	for name, unit := range map[string]string{"plain": "abcdefgh", "quotes": `\"key\":1,`} {
		b.Run(name, func(b *testing.B) {
			var s Scanner
			s.Scan([]byte(`{"result":{"text":"`), nil)
			chunk := bytes.Repeat([]byte(unit), 8192)
			b.SetBytes(int64(len(chunk)))
			for b.Loop() {
				s.Scan(chunk, nil)
			}
		})
	}
}
