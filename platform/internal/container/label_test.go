//go:build unix

package container

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/platform/internal/proc"
)

func command(line string, env ...string) proc.Command {
	args := strings.Fields(line)
	return proc.Command{Path: "/bin/engine", Args: args, Env: env, Dir: "/project"}
}

func TestLabelFollowsTheVerb(t *testing.T) {
	for line, options := range map[string]string{
		"docker run @ -i --rm image run":                           "",
		"/usr/bin/docker container run @ image":                    "",
		"Docker.EXE run @ image":                                   "",
		"docker -D -l debug --log-level=warn run @ image":          "",
		"docker --context run run @ image":                         "--context=run",
		"docker -DHtcp://h:1 --tlsverify --tlskey k.pem run @ i":   "--host=tcp://h:1 --tlsverify=true --tlskey=/project/k.pem",
		"docker -c=far --tls=false run @ i":                        "--context=far --tls=false",
		"docker -H ssh://me:s@c:ret@h:22 run @ i":                  "--host=ssh://me@h:22",
		"docker run @ -c 512 --runtime runsc i":                    "",
		"podman -r --url unix:///run/a:b@c container run @ i":      "--remote=true --url=unix:///run/a:b@c",
		"podman --root store --runtime crun --syslog run @ i":      "--root=/project/store --runtime=crun",
		"podman run @ -it --rm -e A=b -v/a:/b --root /s --init i":  "--root=/s",
		"podman run @ --name --root --transient-store i --root /x": "--transient-store=true",
		"podman run @ -ie X --runtime=./crun -c 5 i":               "--runtime=/project/crun",
		"podman run @ --root":                                      "",
	} {
		c := command(strings.Replace(line, " @", "", 1))
		before := strings.Join(c.Args, " ")
		args, engine := Label(c, "ID")
		assert.Equal(t, strings.Replace(line, " @", " --label=mcplc.instance=ID", 1), strings.Join(args, " "))
		assert.Equal(t, before, strings.Join(c.Args, " "), "the caller's slice")
		require.NotNil(t, engine, line)
		assert.Equal(t, strings.Fields("/bin/engine "+options), engine.Command, line)
	}
}

func TestOtherCommandsAreLeftAlone(t *testing.T) {
	for _, line := range []string{
		"", "docker", "docker -H", "docker -", "docker container", "docker exec -i box run", "docker compose run web",
		"docker --context run", "docker --novel run image", "docker mcp gateway run", "npm run start", "notdocker run image",
	} {
		args, engine := Label(command(line), "ID")
		assert.Equal(t, strings.Fields(line), args)
		assert.Nil(t, engine, line)
	}
}

func TestOnlyAddressesAreRecorded(t *testing.T) {
	_, engine := Label(command("podman run image",
		"CONTAINER_HOST=first", "CONTAINER_HOST=ssh://me:hunter2@h/run/sock", "CONTAINER_PASSPHRASE=hunter2",
		"CONTAINER_SSHKEY=key", "TOKEN=hunter2", "HOME=/home/me"), "ID")
	assert.Equal(t, []string{"CONTAINER_HOST=ssh://me@h/run/sock", "CONTAINER_SSHKEY=/project/key", "HOME=/home/me", "/bin/engine"}, engine.Command)
}

func TestDockersContextIsPinned(t *testing.T) {
	config := t.TempDir()
	socket := filepath.Join(config, "daemon.sock")
	meta := filepath.Join(config, "contexts", "meta", fmt.Sprintf("%x", sha256.Sum256([]byte("desktop"))))
	require.NoError(t, os.MkdirAll(meta, 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(meta, "meta.json"), fmt.Appendf(nil, `{"Endpoints":{"docker":{"Host":%q}}}`, "unix://"+socket), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(config, "config.json"), []byte(`{"currentContext":"desktop"}`), 0o600))
	recorded := func(env ...string) []string {
		_, engine := Label(command("docker run image", append(env, "DOCKER_CONFIG="+config)...), "ID")
		return engine.Command
	}

	assert.Equal(t, []string{"DOCKER_CONFIG=" + config, "DOCKER_CONTEXT=desktop", noSocket + "=" + socket, "/bin/engine"}, recorded())
	require.NoError(t, os.WriteFile(socket, nil, 0o600))
	assert.Equal(t, []string{"DOCKER_CONFIG=" + config, "DOCKER_CONTEXT=desktop", "/bin/engine"}, recorded())
	assert.Equal(t, []string{"DOCKER_HOST=tcp://h:1", "DOCKER_CONFIG=" + config, "/bin/engine"}, recorded("DOCKER_HOST=tcp://h:1"))
}
