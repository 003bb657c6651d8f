package frames

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/mcplc/mcplc/events"
)

func TestTheHealthOfAHandshake(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tr := NewTracker()
		tr.Sent(line(`"id":1,"method":"server/discover"`))
		tr.Received(line(`"id":1,"error":{"code":-32601,"message":"unknown"}`))
		tr.Sent(line(`"id":2,"method":"initialize"`))
		time.Sleep(LongWait - 1)
		assert.Zero(t, tr.TakeHealth())
		time.Sleep(time.Nanosecond)
		assert.Equal(t, Health{Handshake: events.HandshakeOverdue}, tr.TakeHealth())
		tr.Sent(line(`"method":"notifications/cancelled","params":{"requestId":2}`))
		assert.Equal(t, Health{Handshake: events.HandshakeOverdue}, tr.TakeHealth())
		tr.Sent(line(`"id":3,"method":"initialize"`))
		tr.Received(line(`"error":{"message":"too new"},"id":3`))
		assert.Equal(t, Health{Handshake: events.HandshakeRefused, Refusal: "too new"}, tr.TakeHealth())
		tr.Sent(line(`"id":4,"method":"initialize"`))
		tr.Received(line(`"id":4,"result":{}`))
		assert.Zero(t, tr.TakeHealth())
	})
}

func TestAnAnswerAfterTheClientGaveUpMendsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for waited, want := range map[time.Duration]events.Handshake{LongWait - 1: "", LongWait: events.HandshakeOverdue} {
			tr := NewTracker()
			tr.Sent(line(`"id":1,"method":"initialize"`))
			time.Sleep(waited)
			tr.HangUp()
			time.Sleep(LongWait)
			tr.Received(line(`"id":1,"result":{}`))
			assert.Equal(t, want, tr.TakeHealth().Handshake)
		}
	})
}

func TestACallIsOverdueWithoutASignOfWork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tr := NewTracker()
		call := []events.Request{{Method: MethodCallTool, Tool: "slow", Since: time.Now()}}
		tr.Sent(line(`"id":1,"method":"tools/call","params":{"name":"slow"}`))
		time.Sleep(overdueAfter)
		assert.Equal(t, Health{Overdue: call}, tr.TakeHealth())
		tr.Received(line(`"method":"notifications/progress"`))
		assert.Zero(t, tr.TakeHealth())
		tr.Sent(line(`"method":"notifications/cancelled","params":{"requestId":1}`))
		assert.Equal(t, Health{Cancelled: call}, tr.TakeHealth())
		assert.Zero(t, tr.TakeHealth())
	})
}

func TestStrayOutputIsToldOnce(t *testing.T) {
	const reply = `{"jsonrpc":"2.0","id":1,"result":{"text":"private"}}` + "\n"
	for output, want := range map[string]string{
		"\r\n" + reply: "", "[INFO] up\r\nmore\n": "[INFO] up", `{"level":30}` + "\n": `{"level":30}`, "up" + reply: "up{...}",
	} {
		tr := NewTracker()
		tr.Sent(line(`"id":1,"method":"initialize"`))
		for _, c := range []byte(output) {
			tr.Received([]byte{c})
		}
		assert.Equal(t, want, tr.TakeHealth().Stray)
		assert.Empty(t, tr.TakeHealth().Stray)
	}
}
