//go:build unix

package container

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/platform/internal/proc"
)

func command(line string, env ...string) proc.Command {
	args := strings.Fields(line)
	return proc.Command{Path: "/bin/engine", Args: args, Env: env, Dir: "/project"}
}

// labelled connects to nothing, and leaves out what is recorded beside the address.
func labelled(c proc.Command) ([]string, *events.ContainerEngine) {
	args, engine := labelWith(c, "ID", func(string) string { return "" })
	if engine != nil {
		engine.Command = slices.DeleteFunc(engine.Command, func(word string) bool { return sets(word, daemonImage) })
	}
	return args, engine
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
		"docker -c far compose -f a.yml -p run run @ --rm web":     "--context=far",
		"podman run @ --root":                                      "",
	} {
		c := command(strings.Replace(line, " @", "", 1))
		before := strings.Join(c.Args, " ")
		args, engine := labelled(c)
		assert.Equal(t, strings.Replace(line, " @", " --label=mcplc.instance=ID", 1), strings.Join(args, " "))
		assert.Equal(t, before, strings.Join(c.Args, " "), "the caller's slice")
		require.NotNil(t, engine, line)
		assert.Equal(t, strings.Fields("/bin/engine "+options), engine.Command, line)
	}
}

func TestOtherCommandsAreLeftAlone(t *testing.T) {
	for _, line := range []string{
		"", "docker", "docker -H", "docker -", "docker container", "docker exec -i box run", "docker compose up", "docker compose --novel run web",
		"docker --context run", "docker --novel run image", "docker mcp gateway run", "npm run start", "notdocker run image",
	} {
		args, engine := labelled(command(line))
		assert.Equal(t, strings.Fields(line), args)
		assert.Nil(t, engine, line)
	}
}

func TestOnlyAddressesAreRecorded(t *testing.T) {
	_, engine := labelled(command("podman run image",
		"CONTAINER_HOST=first", "CONTAINER_HOST=ssh://me:hunter2@h/run/sock", "CONTAINER_PASSPHRASE=hunter2",
		"CONTAINER_SSHKEY=key", "TOKEN=hunter2", "HOME=/home/me"))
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
		_, engine := labelWith(command("docker run image", append(env, "DOCKER_CONFIG="+config)...), "ID", func(url string) string { return "at " + url })
		return engine.Command
	}

	assert.Equal(t, []string{"DOCKER_CONFIG=" + config, "DOCKER_CONTEXT=desktop", daemonImage + "=image", noSocket + "=at unix://" + socket, "/bin/engine"}, recorded())
	assert.Equal(t, []string{"DOCKER_HOST=tcp://h:1", "DOCKER_CONFIG=" + config, daemonImage + "=image", noSocket + "=at tcp://h:1", "/bin/engine"}, recorded("DOCKER_HOST=tcp://h:1"))
	assert.Equal(t, []string{"DOCKER_HOST=tcp://h:1", "DOCKER_CONFIG=" + config, daemonImage + "=image", "/bin/engine"}, recorded("DOCKER_HOST=tcp://h:1", "https_proxy=p"))
}

func TestOnlyADaemonsImageIsRecorded(t *testing.T) {
	for line, want := range map[string]string{
		"docker run -it --rm -e A=b a/b:1 serve": "a/b:1",
		"podman --remote run image":              "image",
		"podman run image":                       "",
		"docker compose run web":                 anyImage,
		"docker run --novel -e TOKEN=hunter2 i":  anyImage,
	} {
		_, engine := labelWith(command(line), "ID", func(string) string { return "" })
		assert.Equal(t, want, getenv(engine.Command, daemonImage), line)
	}
}

// launched returns a directory with a "docker" that prints its arguments, and a command
// that runs there. Its words are separated by "¦".
func launched(t *testing.T, line string) (dir string, c proc.Command) {
	dir = t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(dir, "bin"), 0o700))
	require.NoError(t, os.Symlink("/bin/echo", filepath.Join(dir, "bin", "docker")))
	args := strings.Split(line, "¦")
	return dir, proc.Command{Path: "/bin/launcher", Args: args, Dir: dir, Env: []string{"PATH=" + dir + "/bin:/usr/bin:/bin", "DOCKER_HOST=outer"}}
}

func TestLabelLooksThroughLaunchers(t *testing.T) {
	for line, address := range map[string]string{
		`env¦docker¦run¦i`:                                                         "DOCKER_HOST=outer",
		`env¦-u¦DOCKER_HOST¦A=b¦nohup¦docker¦run¦i`:                                "",
		`env¦-i¦DOCKER_CONTEXT=c¦bin/docker¦run¦i`:                                 "DOCKER_CONTEXT=c",
		`sh¦-c¦docker run i`:                                                       "DOCKER_HOST=outer",
		`sh¦-ec¦DOCKER_HOST='a;b' T="$A" exec "docker" 'run' "$@"`:                 "DOCKER_HOST=a;b",
		`env¦A=b¦sh¦-c¦docker run -v "$(pwd)":/a $I 2>&1 | cat`:                    "DOCKER_HOST=outer",
		"sh¦-c¦export DOCKER_HOST=h; cd bin && env ./docker \\\n run i; echo done": "DOCKER_HOST=h",
	} {
		dir, c := launched(t, line)
		args, engine := labelled(c)
		require.NotNil(t, engine, line)
		assert.Equal(t, append(strings.Fields(address), dir+"/bin/docker"), engine.Command, line)

		output := func(args []string) string {
			cmd := exec.Command(args[0], args[1:]...)
			cmd.Dir, cmd.Env = c.Dir, c.Env
			out, err := cmd.Output()
			require.NoError(t, err, args)
			return string(out)
		}
		assert.Equal(t, strings.Replace(output(c.Args), "run", "run --label=mcplc.instance=ID", 1), output(args))
	}
}

func TestWhatOnlyAShellKnowsIsLeftAlone(t *testing.T) {
	for _, line := range []string{
		`env¦-S¦docker run i`, `env¦PATH=/nowhere¦docker¦run¦i`, `env¦-u`, `sudo¦docker¦run¦i`, `sh¦run.sh`, `sh¦-c¦`, `bash¦-lc¦docker run i`,
		`sh¦-c¦DOCKER_HOST=$H docker run i`, `sh¦-c¦docker -H "$H" run i`, `sh¦-c¦PATH=~/bin:$PATH docker run i`, `sh¦-c¦$D/docker run i`,
		`sh¦-c¦. ./env; docker run i`, `sh¦-c¦cd "$D" && docker run i`, `sh¦-c¦docker run a; docker run b`, `sh¦-c¦(docker run i)`,
		`sh¦-c¦echo docker run i`, `sh¦-c¦echo "a; docker run i"`, `sh¦-c¦# docker run i`, `sh¦-c¦sh -c 'docker run i'`,
		`sh¦-c¦DOCKER_HOST=h; docker run i`, `sh¦-c¦A=$(echo docker run i)`,
	} {
		_, c := launched(t, line)
		args, engine := labelled(c)
		assert.Equal(t, c.Args, args)
		assert.Nil(t, engine, line)
	}
}

func FuzzScripts(f *testing.F) {
	f.Add(`cd a && A='b c' /bin/docker run "$(x)" \`)
	f.Fuzz(func(t *testing.T, script string) {
		for _, command := range split(script) {
			require.NotEmpty(t, command)
			require.LessOrEqual(t, command[len(command)-1].end, len(script))
		}
		labelled(proc.Command{Args: []string{"sh", "-c", script}})
	})
}
