package frames

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func usageOf(tr *Tracker) (use Usage) {
	tr.Pause(func(now Usage) { use = now })
	return use
}

func TestAServerWaitsBetweenRequests(t *testing.T) {
	const (
		call     = `>"id":1,"method":"tools/call","params":{"name":"slow"}`
		returned = `<"id":1,"result":{}`
		working  = `<"id":1,"result":{"task":{"taskId":"t","status":"working"}}`
	)
	// It waits after all the lines but the last, and no longer after that.
	for name, lines := range map[string][]string{
		"a task that tells its end": {call, working, `<"method":"notifications/tasks/status","params":{"taskId":"t","status":"completed"}`},
		"a task that is polled":     {call, working, `>"id":2,"method":"tasks/get","params":{"taskId":"t"}`, `<"id":2,"result":{"taskId":"t","status":"failed"}`},
		"a task that is collected":  {call, working, `>"id":2,"method":"tasks/result","params":{"taskId":"t"}`, `<"id":2,"result":{}`},
		"input_required":            {call, `<"id":1,"result":{"resultType":"input_required"}`, call},
		"an elicitation":            {call, returned, `<"id":9,"method":"elicitation/create"`, `>"id":9,"result":{}`},
		"a page": {
			call, returned, `<"id":9,"method":"elicitation/create","params":{"mode":"url"}`, `>"id":9,"result":{}`,
			`<"method":"notifications/elicitation/complete"`,
		},
		"a page in an error": {call, `<"id":1,"error":{"code":-32042}`, `<"method":"notifications/elicitation/complete"`},
	} {
		tr := NewTracker()
		for i, members := range lines {
			if i == len(lines)-1 {
				assert.True(t, usageOf(tr).Waiting, name)
			}
			if members[0] == '>' {
				tr.Sent(line("%s", members[1:]))
			} else {
				tr.Received(line("%s", members[1:]))
			}
		}
		assert.False(t, usageOf(tr).Waiting, name)
	}
}

func TestNotificationsTellOfWorkOnlyAfterACall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tr := NewTracker()
		tr.Received(line(`"method":"notifications/message"`))
		tr.Sent(line(`"id":1,"method":"tools/call"`))
		tr.Received(line(`"id":1,"result":{}`))
		tr.Received(line(`"method":"notifications/tools/list_changed"`))
		tr.Received(line(`"id":1,"method":"ping"`))
		called := time.Now()
		assert.Equal(t, Usage{LastUse: called, LastRequest: called, Needed: true}, usageOf(tr))

		time.Sleep(time.Minute)
		tr.Sent(line(`"id":2,"method":"ping"`))
		tr.Received(line(`"id":2,"result":{}`))
		tr.Received(line(`"method":"notifications/progress"`))
		assert.Equal(t, Usage{LastUse: called, LastRequest: called, LastWork: time.Now(), Needed: true}, usageOf(tr))
	})
}
