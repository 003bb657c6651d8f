package frames

import (
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/wait"
)

func line(members string, args ...any) []byte {
	return fmt.Appendf(nil, `{"jsonrpc":"2.0",`+members+"}\n", args...)
}

func busy(tr *Tracker) (busy bool) {
	tr.Pause(func(use Usage) { busy = use.Busy })
	return busy
}

func TestRequestsAreInFlightUntilAnsweredOrCancelled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tr := NewTracker()
		assert.True(t, wait.Closed(tr.Quiet()))
		tr.Sent(line(`"id":1,"method":"tools/call","params":{"name":"slow"}`))
		tr.Sent(line(`"id":"1","method":"tools/list"`))
		quiet := tr.Quiet()

		tr.Received(line(`"id":1,"method":"roots/list"`))
		tr.Received(line(`"method":"notifications/cancelled","params":{"requestId":1}`))
		tr.Sent(line(`"id":1,"result":{}`))
		assert.False(t, wait.Closed(tr.Ready()), "the server's own request is no reply")
		assert.Equal(t, []events.Request{
			{Method: "tools/call", Tool: "slow", Since: time.Now()}, {Method: "tools/list", Since: time.Now()},
		}, tr.InFlight())

		tr.Received(line(`"id":"1","error":{}`))
		assert.True(t, wait.Closed(tr.Ready()))
		assert.Equal(t, "slow", tr.InFlight()[0].Tool)
		assert.False(t, wait.Closed(quiet))

		tr.Sent(line(`"method":"notifications/cancelled","params":{"requestId":1}`))
		assert.Empty(t, tr.InFlight())
		assert.True(t, wait.Closed(quiet))
	})
}

func TestWhatIsBusy(t *testing.T) {
	tr := NewTracker()
	tr.Sent(line(`"id":1,"method":"subscriptions/listen"`))
	tr.Sent([]byte("not JSON"))
	assert.False(t, busy(tr))

	tr.Sent([]byte("\n" + `{"jsonrpc":"2.0",`))
	assert.True(t, busy(tr))
	tr.Sent([]byte(`"method":"note"}` + "\n"))
	assert.False(t, busy(tr))

	tr.Sent(line(`"id":2,"method":"server/discover"`))
	assert.True(t, busy(tr))
	tr.Sent(line(`"id":3,"method":"initialize"`))
	tr.Received(line(`"id":3,"result":{}`))
	assert.False(t, busy(tr), "the server ignored the probe")
}

func TestWhatIsUse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tr := NewTracker()
		sent := func(p []byte) { tr.Sent(p) }
		for _, step := range []struct {
			observe func([]byte)
			members string
			use     bool
		}{
			{sent, `"id":0,"method":"server/discover"`, false},
			{tr.Received, `"id":0,"result":{}`, true}, // idleness begins once it is ready
			{sent, `"id":1,"method":"ping"`, false},
			{tr.Received, `"id":1,"result":{}`, false},
			{sent, `"id":2,"method":"server/discover"`, false},
			{sent, `"method":"notifications/cancelled","params":{"requestId":2}`, false},
			{tr.Received, `"method":"notifications/message"`, false},
			{tr.Received, `"id":1,"method":"ping"`, false},
			{sent, `"id":1,"result":{}`, false},
			{sent, `"id":3,"method":"tools/list"`, true},
			{tr.Received, `"id":2,"method":"sampling/createMessage"`, true},
			{tr.Received, `"id":3,"result":{}`, true},
			{sent, `"method":"notifications/roots/list_changed"`, true},
		} {
			time.Sleep(time.Second)
			step.observe(line("%s", step.members))
			assert.Equal(t, step.use, tr.LastActivity().Equal(time.Now()), step.members)
		}
	})
}

func TestInFlightIsBounded(t *testing.T) {
	tr := NewTracker()
	for i := range MaxInFlight + 5 {
		tr.Sent(line(`"id":%d,"method":"m%[1]d"`, i))
	}
	require.Len(t, tr.InFlight(), MaxInFlight)
	assert.Equal(t, "m5", tr.InFlight()[0].Method)
}

func TestConcurrentUse(t *testing.T) {
	tr := NewTracker()
	var wg sync.WaitGroup
	for i := range 100 {
		wg.Go(func() {
			tr.Sent(line(`"id":%d,"method":"m"`, i))
			quiet := tr.Quiet()
			tr.Received(line(`"id":%d,"result":1`, i))
			<-quiet
		})
	}
	wg.Wait()
	assert.Empty(t, tr.InFlight())
}

func TestACancellationMayOvertakeItsCall(t *testing.T) {
	tr, givenUp := NewTracker(), make(chan struct{})
	tr.Expect("1", givenUp)
	tr.Sent(line(`"id":1,"method":"tools/call","params":{"name":"awaited"}`))
	require.Len(t, tr.InFlight(), 1)

	tr.Expect("2", givenUp)
	close(givenUp)
	tr.Cancel("2")
	tr.Sent(line(`"id":2,"method":"tools/call","params":{"name":"given up"}`))
	tr.Sent(line(`"id":3,"method":"tools/call","params":{"name":"another's"}`))
	require.Len(t, tr.InFlight(), 2)
	assert.Equal(t, "another's", tr.InFlight()[1].Tool)
}
