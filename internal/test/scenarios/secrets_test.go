package scenarios

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/fixture"
	"github.com/mcplc/mcplc/internal/test/fixture/owner"
	"github.com/mcplc/mcplc/internal/test/fixture/rig"
)

func TestNoSecretReachesTheStateDirectory(t *testing.T) {
	t.Parallel()
	secrets := map[string]string{
		"variable":          "sesame-from-the-environment",
		"harmless variable": "no-value-is-stored-at-all",
		"host's variable":   "sesame-of-the-host",
		"host's flag":       "sesame-on-the-hosts-command-line",
		"flag":              "sesame-after-a-flag",
		"flag with =":       "sesame-after-an-equals-sign",
		"header":            "sesame-in-a-header",
		"URL password":      "sesame-in-a-url",
		"token shape":       "ghp_" + strings.Repeat("aB3", 12),
		"URL path":          "x7Kq2Zr9Lm4Pw8Vt3Bn6",
		"connection string": "sesame-after-pwd",
		"tool argument":     "sesame-for-a-tool",
	}
	withAndWithoutKeeper(t, func(t *testing.T, r *rig.Rig) {
		warnings := warningsOf(r)
		spec, _ := r.Spec(fixture.Grandchild, fixture.StderrEnv("SERVICE_API_KEY"),
			fixture.Stderr("refused "+secrets["flag"]+" and "+secrets["token shape"]))
		spec.Env = append(os.Environ(), "SERVICE_API_KEY="+secrets["variable"], "COLOUR="+secrets["harmless variable"])
		spec.Args = append(spec.Args, "--", "visible-argument",
			"--token", secrets["flag"], "--password="+secrets["flag with ="],
			"--header", "Authorization: Bearer "+secrets["header"],
			"postgres://me:"+secrets["URL password"]+"@db/x", secrets["token shape"],
			"https://example.com/"+secrets["URL path"]+"/mcp", "UID=me;PWD="+secrets["connection string"])
		eng := r.Open()

		crashed := r.Spawn(eng, spec)
		client := r.Greet(crashed)
		require.NoError(t, client.Begin("crash", secrets["tool argument"]))
		require.Contains(t, r.Await(crashed.ID(), events.Exited).Stderr, "refused")

		spec.Name = "reported"
		reported := r.Spawn(eng, spec)
		require.NoError(t, reported.Fail(r.Context(), errors.New("the key "+secrets["variable"]+" is wrong")))

		missing := spec
		missing.Name, missing.Command = "missing", filepath.Join(t.TempDir(), secrets["variable"])
		_, err := eng.Spawn(r.Context(), missing)
		require.ErrorIs(t, err, engine.ErrStart)
		require.NoError(t, eng.Close())

		r.Options.Logger = nil
		host := exec.Command(fixture.Executable(), owner.Arg, "--api-key", secrets["host's flag"])
		host.Env = append(os.Environ(), "HOST_SECRET="+secrets["host's variable"])
		o := owner.StartWith(t, host, r.Options)
		heir, _ := r.Spec(fixture.Stubborn, fixture.StderrEnv("HOST_SECRET"))
		require.NoError(t, o.Greet(o.MustSpawn(heir).ID))
		heir.Name = "stopped"
		stopped := o.MustSpawn(heir).ID
		require.NoError(t, o.Greet(stopped))
		require.NoError(t, o.Stop(stopped))
		r.Await(stopped, events.Reaped)
		o.Kill()
		r.Recover()

		stored := []byte(warnings.String())
		for path, content := range contents(t, r.Options.Dir) {
			stored = slices.Concat(stored, []byte(path), content)
		}
		require.True(t, bytes.Contains(stored, []byte("visible-argument")), "a search of the bytes finds nothing at all")
		for where, secret := range secrets {
			assert.False(t, bytes.Contains(stored, []byte(secret)), "the secret in a %s was stored", where)
		}
	})
}

func TestNoSecretBecomesADefaultName(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	const secret = "sesame-in-a-name"
	for _, command := range [][]string{{"absent -y notes --token " + secret}, {filepath.Join(t.TempDir(), "npx"), "--api-key", secret, "notes"}} {
		cmd := exec.Command(rig.CLI(t), append([]string{"run", "--dir", r.Options.Dir, "--"}, command...)...)
		require.Error(t, cmd.Run())
	}
	require.Len(t, r.Log().Only(events.SpawnFailed), 2)
	for path, content := range contents(t, r.Options.Dir) {
		assert.False(t, bytes.Contains(content, []byte(secret)), path)
	}
}
