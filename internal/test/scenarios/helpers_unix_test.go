//go:build unix

package scenarios

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/fixture/owner"
	"github.com/mcplc/mcplc/internal/test/fixture/rig"
	"github.com/mcplc/mcplc/platform"
)

// inShell returns a server that is a shell script, in which "$@" is the given one.
func inShell(script string, spec engine.Spec) engine.Spec {
	spec.Args = append([]string{"-c", script, "sh", spec.Command}, spec.Args...)
	spec.Command = "/bin/sh"
	return spec
}

// afterTheOwner returns a server that runs its script only once its stdin has closed.
// What it starts after the owner was killed is certain never to have been sampled.
func afterTheOwner(script string, spec engine.Spec) engine.Spec {
	return inShell("read line; "+script, spec)
}

// crashBeforeSampling spawns such a server, and kills its owner and any keeper.
func crashBeforeSampling(r *rig.Rig, spec engine.Spec) owner.Instance {
	o := r.Owner()
	in := o.MustSpawn(spec)
	r.KillWithKeeper(o, in.ID)
	return in
}

// awaitLeaderGone waits for the end of an instance's leader, whoever its parent is.
func awaitLeaderGone(t *testing.T, r *rig.Rig, id events.InstanceID) {
	t.Helper()
	require.NoError(t, platform.Await(r.Context(), r.Await(id, events.Spawned).Leader.Identity))
}
