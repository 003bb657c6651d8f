package scenarios

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/fixture"
	"github.com/mcplc/mcplc/internal/test/fixture/rig"
)

// An idle server adds no event after this one, so an earlier sample would stand for its whole life.
func TestAServerIsMeasuredWhenItIsReady(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	spec, tree := r.Spec(fixture.Polite)
	srv := r.Spawn(r.Open(), spec)
	tree.Await(1)
	greeted := time.Now()
	r.Greet(srv)
	curve := r.Await(srv.ID(), events.Ready).Usage.Memory
	require.NotEmpty(t, curve)
	require.GreaterOrEqual(t, int64(curve[len(curve)-1].At), greeted.UnixMilli())
}
