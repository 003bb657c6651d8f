package catalogue

import (
	"math"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWhatCountsAsAReconnect(t *testing.T) {
	const client, gone = 7, math.MaxInt32 - 3
	now, earlier := time.Now(), time.Now().Add(-time.Hour)
	for name, c := range map[string]struct {
		habit
		want bool
	}{
		"the first session":             {},
		"one has just ended":            {habit{Began: earlier, Ended: now}, true},
		"one ended long ago":            {habit{Began: earlier, Ended: earlier.Add(time.Minute), Owner: gone, ClientPID: client}, false},
		"one still runs":                {habit{Began: now, Owner: os.Getpid(), ClientPID: client}, false},
		"a new one was killed":          {habit{Began: now, Owner: gone}, true},
		"this client's was killed":      {habit{Began: earlier, Owner: gone, ClientPID: client}, true},
		"an old one of another process": {habit{Began: earlier, Owner: gone, ClientPID: client + 1}, false},
	} {
		assert.Equal(t, c.want, c.follows(client), name)
	}
}

func TestChecksPauseOnlyWhileTheyFindNothing(t *testing.T) {
	dir, server := learned(t)
	synctest.Test(t, func(t *testing.T) {
		v := open(t, dir, server).Visit("editor", 0)
		claims := func() []bool { return []bool{v.ClaimCheck(), v.ClaimCheck(), v.ClaimCheck()} }
		twice := []bool{true, true, false}
		require.Equal(t, twice, claims())
		v.Learned(time.Second, true)
		require.Equal(t, twice, claims())
		v.Learned(time.Second, false)
		time.Sleep(checkPause - time.Second)
		require.False(t, v.ClaimCheck())
		time.Sleep(time.Second)
		require.Equal(t, twice, claims())
	})
}
