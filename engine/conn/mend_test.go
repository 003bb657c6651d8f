package conn

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestNewsIsAddedToAResultWithNoContent(t *testing.T) {
	got, ok := withText([]byte(line(`"id":1,"result":{"content":[ ]}`)), "news")
	require.True(t, ok)
	require.JSONEq(t, line(`"id":1,"result":{"content":[{"type":"text","text":"news"}]}`), string(got))

	_, ok = withText([]byte(line(`"id":1,"result":{"resultType":"input_required"}`)), "news")
	require.False(t, ok, "that is no result yet")
}
