//go:build linux

package scenarios

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/fixture"
	"github.com/mcplc/mcplc/internal/test/fixture/owner"
	"github.com/mcplc/mcplc/internal/test/fixture/rig"
)

func TestAContainerEndsWithItsInstance(t *testing.T) {
	t.Parallel()
	for name, service := range map[string]bool{"below the keeper": false, "behind a service": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := privatePodman(t)
			if p == nil {
				return
			}
			r := rig.New(t)
			bystander := p.bystander()
			if service {
				p.serve(r)
			}
			for how, end := range map[string]func(*owner.Owner, events.InstanceID){
				"a clean stop":   func(o *owner.Owner, id events.InstanceID) { require.NoError(t, o.Stop(id)) },
				"a killed owner": func(o *owner.Owner, _ events.InstanceID) { o.Kill() },
				"a recovery": func(o *owner.Owner, id events.InstanceID) {
					r.KillWithKeeper(o, id)
					r.Recover()
				},
			} {
				t.Log(how)
				o := r.Owner()
				id := o.MustSpawn(p.spec(service)).ID
				require.NoError(t, o.Greet(id))
				server := p.find("server")

				end(o, id)
				r.Await(id, events.Reaped)
				assert.False(t, server.runs())
				p.requireOnly(bystander)
				r.RequireSettled()
				// Below the keeper, podman's own --rm may be quicker.
				if removed := r.Log().Of(id).Only(events.ContainersRemoved); service || len(removed) > 0 {
					require.Len(t, removed, 1)
					assert.Equal(t, []string{server.id}, removed[0].Containers)
				}
			}
		})
	}
}

func TestAContainerStaysListedWhileItsEngineIsDown(t *testing.T) {
	t.Parallel()
	p := privatePodman(t)
	if p == nil {
		return
	}
	r := direct(t)
	bystander := p.bystander()
	killService := p.serve(r)
	o := r.Owner()
	id := o.MustSpawn(p.spec(true)).ID
	require.NoError(t, o.Greet(id))
	server := p.find("server")
	o.Kill()
	killService()

	eng := r.Open()
	assert.Contains(t, r.Await(id, events.ReapFailed).Reason, podmanSocket)
	require.Len(t, r.Log().Ledgers().Orphans, 1)
	require.True(t, server.runs())

	p.serve(r)
	_, err := eng.Reap(r.Context(), engine.ReapOptions{})
	require.NoError(t, err)
	assert.False(t, server.runs())
	p.requireOnly(bystander)
	r.RequireSettled()
}

func TestAnUnlabelledClientsContainerIsUnknown(t *testing.T) {
	t.Parallel()
	docker := fixture.CopyExecutable(t, t.TempDir(), "docker")
	withAndWithoutKeeper(t, func(t *testing.T, r *rig.Rig) {
		spec, _ := r.Spec(fixture.Polite)
		spec.Command = docker
		o := r.Owner()
		stopped, orphaned := o.MustSpawn(spec).ID, o.MustSpawn(spec).ID
		require.NoError(t, o.Stop(stopped))
		o.Kill()
		r.Recover()
		for _, id := range []events.InstanceID{stopped, orphaned} {
			assert.Contains(t, r.Await(id, events.Reaped).Reason, "its container is unknown")
		}
	})
}

func TestWithoutTheLabelAContainerIsLeftAlone(t *testing.T) {
	t.Parallel()
	p := privatePodman(t)
	if p == nil {
		return
	}
	r := rig.New(t)
	p.bystander()
	p.serve(r)
	spec := p.spec(true)
	spec.NoContainerLabel = true
	srv := r.Spawn(r.Open(), spec)
	r.Greet(srv)
	require.NoError(t, srv.Stop(r.Context()))
	assert.True(t, p.find("server").runs())
	assert.NotContains(t, p.ask("inspect", "--format={{.Config.Labels}}", "server"), "mcplc")
	r.RequireSettled()
}
