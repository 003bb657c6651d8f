package frames

import (
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/internal/usage"
)

func recording() (*Tracker, *[]usage.Call) {
	tr, calls := NewTracker(), new([]usage.Call)
	tr.RecordCalls(func(c usage.Call) { *calls = append(*calls, c) })
	return tr, calls
}

func toolCall(id int) []byte {
	return line(`"id":%d,"method":"tools/call","params":{"name":"send","arguments":{"text":"argument"}}`, id)
}

func TestARepliesOutcomeInAnyChunking(t *testing.T) {
	for reply, want := range map[string]usage.Call{
		`"result":{"content":[{"type":"text","text":"private"}],"isError":false}`:                      {Outcome: usage.OK},
		`"result":{"content":[{"text":"x","isError":true}],"structuredContent":{"isError":true}}`:      {Outcome: usage.OK},
		`"result":{"content":[ {"a":{"text":"no"},"text":"a\"b"} , {"text":"second"}],"isError":true}`: {Outcome: usage.ToolError, Message: `a"b`},
		`"result":{"isError":true,"content":[]}`:                                                       {Outcome: usage.ToolError},
		`"result":{"content":["]",[{"text":"no"}]],"text":"no","isError":true}`:                        {Outcome: usage.ToolError},
		`"result":{"content":{"text":"no"},"isError":true}`:                                            {Outcome: usage.ToolError},
		`"error":{"code":-1,"message":"no such tool","data":{"message":"no"}}`:                         {Outcome: usage.ProtocolError, Message: "no such tool"},
	} {
		stream := line(`%s,"id":1`, reply)
		for chunk := 1; chunk <= len(stream); chunk++ {
			tr, calls := recording()
			tr.Sent(toolCall(1))
			for p := range slices.Chunk(stream, chunk) {
				tr.Received(p)
			}
			require.Len(t, *calls, 1, reply)
			got := (*calls)[0]
			want.Time, want.Duration, want.Method, want.Tool = got.Time, got.Duration, MethodCallTool, "send"
			want.RequestBytes, want.ReplyBytes = int64(len(toolCall(1))-1), int64(len(stream)-1)
			require.Equal(t, want, got, "%s in chunks of %d", reply, chunk)
		}
	}
}

func TestEachCallEndsOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tr, calls := recording()
		tr.Sent(line(`"id":9,"method":"tools/list"`))
		tr.WaitedSince(time.Now().Add(-5 * time.Second))
		for id := range 3 {
			tr.Sent(toolCall(id))
		}
		tr.RecordWaiting(time.Second)
		tr.RecordWaiting(time.Second)
		time.Sleep(time.Second)
		tr.Received(line(`"id":0,"result":{}`))
		tr.Sent(line(`"method":"notifications/cancelled","params":{"requestId":1}`))
		tr.Received(line(`"id":1,"result":{}`))
		tr.EndCalls("it died")
		tr.Received(line(`"id":2,"result":{}`))
		var got []string
		for _, c := range *calls {
			got = append(got, strings.Join([]string{string(c.Outcome), c.Duration.String(), c.Wake.String()}, " "))
		}
		assert.Equal(t, []string{"waiting 5s 5s", "ok 6s 5s", "cancelled 1s 0s", "unanswered 1s 0s"}, got)
	})
}

func TestCallsBeyondTheTableAreRecorded(t *testing.T) {
	tr, calls := recording()
	for id := range MaxInFlight + 2 {
		tr.Sent(toolCall(id))
	}
	tr.Received(line(`"id":0,"result":{}`))
	tr.EndCalls("")
	require.Len(t, *calls, MaxInFlight+2)
	assert.Equal(t, usage.OK, (*calls)[0].Outcome)
}

func TestTheServersVersionInBothEras(t *testing.T) {
	for _, result := range []string{`"serverInfo":{"icons":[{"version":"no"}],"version":"1.2"}`, `"_meta":{"io.modelcontextprotocol/serverInfo":{"version":"1.2"},"version":"no"}`} {
		tr := NewTracker()
		tr.Received(line(`"result":{%s,"version":"no"},"id":1`, result))
		assert.Equal(t, "1.2", tr.ServerVersion())
		assert.True(t, tr.Greeted())
	}
}
