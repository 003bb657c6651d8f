package frames

import (
	"bytes"
	"context"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
)

// attached returns a connection, what its server has been sent, and what that server will say.
func attached(wrap func(io.Reader) io.Reader) (c *Conn, sent, says *bytes.Buffer) {
	c, sent, says = NewConn(), &bytes.Buffer{}, &bytes.Buffer{}
	c.Attach(sent, wrap(says))
	return c, sent, says
}

func whole(r io.Reader) io.Reader { return r }

func readAll(t *testing.T, c *Conn) string {
	all, err := io.ReadAll(c)
	require.NoError(t, err)
	return string(all)
}

func TestOwnRepliesAreKeptFromTheClientHoweverTheyAreCut(t *testing.T) {
	for _, wrap := range []func(io.Reader) io.Reader{whole, iotest.OneByteReader, iotest.HalfReader, iotest.DataErrReader} {
		c, sent, says := attached(wrap)
		q, err := c.Send(t.Context(), "tools/list", []byte(`{}`))
		require.NoError(t, err)
		require.Equal(t, line(`"id":%s,"method":"tools/list","params":{}`, q.ID()), sent.Bytes())
		require.True(t, busy(c.Tracker))

		before, reply, after := line(`"id":1,"result":{}`), line(`"result":{},"id":%s`, q.ID()), "not JSON\nhalf a li"
		says.WriteString(string(before) + string(reply) + after)
		require.Equal(t, string(before)+after, readAll(t, c))
		got, err := q.Await(t.Context())
		require.NoError(t, err)
		require.Equal(t, reply, got)
		require.False(t, busy(c.Tracker))
	}
}

func TestAQuestionWaitsForTheEndOfTheClientsLine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, sent, _ := attached(whole)
		_, err := c.Write([]byte(`{"jsonrpc":"2.0",`))
		require.NoError(t, err)
		c.Probe()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err = c.Send(ctx, "tools/list", nil)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.Equal(t, `{"jsonrpc":"2.0",`, sent.String())

		_, err = c.Write([]byte(`"method":"x"}` + "\n"))
		require.NoError(t, err)
		synctest.Wait()
		require.Regexp(t, `^\{"jsonrpc":"2.0","method":"x"\}\n\{"jsonrpc":"2.0","id":\d+,"method":"tools/list"\}\n$`, sent.String())
		require.False(t, busy(c.Tracker), "the question was abandoned")
	})
}

func TestALateReplyIsStillKeptFromTheClient(t *testing.T) {
	c, _, says := attached(whole)
	q, err := c.Send(t.Context(), "tools/list", nil)
	require.NoError(t, err)
	q.Abandon()
	require.False(t, busy(c.Tracker))
	says.Write(line(`"id":%s,"result":{}`, q.ID()))
	require.Empty(t, readAll(t, c))
}

func TestAReplyOverTheLimitGoesToTheClientWhole(t *testing.T) {
	c, _, says := attached(iotest.OneByteReader)
	c.LimitReplies(64)
	q, err := c.Send(t.Context(), "tools/list", nil)
	require.NoError(t, err)
	reply := line(`"id":%s,"result":%q`, q.ID(), strings.Repeat("x", 100))
	says.Write(reply)
	require.Equal(t, string(reply), readAll(t, c))
	_, err = q.Await(t.Context())
	require.ErrorIs(t, err, ErrEnded)
}

func TestOnlyProbesReachAServerWhoseEndHasBegun(t *testing.T) {
	c, sent, _ := attached(whole)
	c.Pause(func(Usage) { c.Refuse(events.CauseIdle, false) })
	_, err := c.Write(line(`"id":1,"method":"tools/call"`))
	require.ErrorIs(t, err, ErrRefused)
	_, err = c.Ask(t.Context(), "tools/list", nil)
	require.ErrorIs(t, err, ErrRefused)
	require.Empty(t, sent.String())
	c.Probe()
	require.Contains(t, sent.String(), MethodDiscover)
	require.False(t, busy(c.Tracker))
}

func TestTwoConnectionsInARowUseDistinctIDs(t *testing.T) {
	inner, _, _ := attached(whole)
	outer := NewConn()
	outer.Attach(inner, inner)
	ids := map[ID]bool{}
	for _, c := range []*Conn{outer, inner, outer, inner} {
		q, err := c.Send(t.Context(), "tools/list", nil)
		require.NoError(t, err)
		ids[q.ID()] = true
	}
	require.Len(t, ids, 4)
}
