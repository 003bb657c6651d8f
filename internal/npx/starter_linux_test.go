package npx_test

import (
	"bufio"
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/engine/conn"
	"github.com/mcplc/mcplc/engine/gosdk"
	"github.com/mcplc/mcplc/internal/npx"
	"github.com/mcplc/mcplc/internal/statedir"
	"github.com/mcplc/mcplc/internal/test/fixture"
	"github.com/mcplc/mcplc/internal/test/fixture/rig"
	"github.com/mcplc/mcplc/internal/text"
)

func TestMain(m *testing.M) { rig.Main(m) }

// fakeNpx does what these tests need of npx. The files "published" and "downloaded" have a version.
// The tests in internal/test/realworld have the real one.
const fakeNpx = `#!/bin/sh
cache=$HOME/cache
for word; do
	case $word in
	--script-shell=*) shell=${word#*=} ;;
	--cache=*) cache=${word#*=} ;;
	--offline) export npm_config_offline=true ;;
	--yes=false) refuse=1 ;;
	esac
done
echo "$*" >>"$HOME/asked"
root=$cache/_npx/1/node_modules
[ "$npm_config_offline" ] && source=downloaded || source=published
version=$(cat "$HOME/$source") || exit 1
if ! grep -qs "\"$version\"" "$root/a/package.json"; then
	[ "$refuse" ] && exit 1
	mkdir -p "$root/a" "$root/.bin"
	echo "{\"version\":\"$version\"}" >"$root/a/package.json"
	cp "$HOME/program" "$root/a/main" && touch "$root/a/part" && ln -sf ../a/main "$root/.bin/a-server"
	echo "$version" >"$HOME/downloaded"
	echo "$version" >>"$cache/installs"
fi
export npm_config_cache="$cache" npm_config_userconfig="$HOME/.npmrc" npm_node_execpath="$HOME/bin/node"
export npm_config_global_prefix="$HOME/global" npm_config_local_prefix="$PWD" npm_config_proxy="$(cat "$HOME/.npmrc")"
PATH=$root/.bin:$PATH exec "${shell:-sh}" -c "'a-server' $word"
`

const program = `#!/bin/sh
part=$(dirname "$(realpath "$0")")/part
[ -e "$part" ] || { echo "Error: Cannot find module '$part'" >&2; exit 1; }
[ $# = 0 ] || exec "$@"
`

// world is a home folder with a fake npx. It is also the engine of jobs, which it does at once.
type world struct {
	t       *testing.T
	home    string
	server  npx.Server
	starter *npx.Starter
	running bool
}

func newWorld(t *testing.T) *world {
	t.Parallel()
	home, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	w := &world{t: t, home: home}
	for path, text := range map[string]string{
		"npm/bin/npx-cli.js": fakeNpx, "bin/node": "", "program": program, "published": "1.0.0", ".npmrc": "http://me:hunter2@${PROXY}",
		"up/project/README": "", "state/" + statedir.KeyFile: strings.Repeat("k", 32),
	} {
		w.write(path, text)
	}
	require.NoError(t, os.Symlink("../npm/bin/npx-cli.js", home+"/bin/npx"))
	w.server = npx.Server{
		Name: "a", Command: home + "/bin/npx", Args: []string{"-y", "a"}, Dir: home + "/up/project",
		Env: []string{"HOME=" + home, "PATH=" + home + "/bin:/usr/bin:/bin"},
	}
	var jobs sync.Mutex
	w.starter = &npx.Starter{StateDir: home + "/state", Do: func(_ context.Context, job npx.Job) error {
		jobs.Lock()
		defer jobs.Unlock()
		return job.Do(t.Context(), w)
	}}
	return w
}

func (w *world) Run(_ context.Context, command []string, _ string, mayFail bool) (string, error) {
	syscall.ForkLock.Lock() // another test's child may still have the job's shell open for writing
	cmd := exec.Command(command[0], command[1:]...)
	syscall.ForkLock.Unlock()
	cmd.Env, cmd.Dir = w.server.Env, w.server.Dir
	out, err := cmd.Output()
	if mayFail {
		err = nil
	}
	return string(out), err
}

func (w *world) Running(context.Context) bool { return w.running }

func (w *world) write(path, text string) {
	syscall.ForkLock.RLock() // a script that is open in another test's child could not be run
	defer syscall.ForkLock.RUnlock()
	path = filepath.Join(w.home, path)
	require.NoError(w.t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(w.t, os.WriteFile(path, []byte(text), 0o700))
}

func (w *world) lines(path string) int {
	data, _ := os.ReadFile(filepath.Join(w.home, path)) // then it has none
	return strings.Count(string(data), "\n")
}

func (w *world) prepare() *npx.Launch {
	w.t.Helper()
	l, err := w.starter.Prepare(w.t.Context(), w.server)
	require.NoError(w.t, err)
	return l
}

// asks reports whether a start has to ask npx.
func (w *world) asks() bool {
	before := w.lines("asked")
	w.prepare()
	return w.lines("asked") > before
}

func (w *world) file(kind string) string {
	paths, _ := filepath.Glob(w.home + "/state/npx/*." + kind)
	require.Len(w.t, paths, 1)
	return paths[0]
}

func (w *world) checkedAgo(age time.Duration) {
	require.NoError(w.t, os.Chtimes(w.file("checked"), time.Time{}, time.Now().Add(-age)))
}

func TestTheProgramGetsItsArgumentsAndWhatNpxAdds(t *testing.T) {
	w := newWorld(t)
	w.server.Args = append(w.server.Args, "printf", "<%s>", "", "a b", `'$HOME"`, "*", "\xff")
	l := w.prepare()
	cmd := exec.Command(l.Command[0], l.Command[1:]...)
	cmd.Env = l.Env
	out, err := cmd.Output()
	require.NoError(t, err)
	assert.Equal(t, "<><a b><'$HOME\"><*><\xff>", string(out))
	assert.Contains(t, l.Env, "npm_config_proxy=http://me:hunter2@${PROXY}")
	note, err := os.ReadFile(w.file("note"))
	require.NoError(t, err)
	assert.NotContains(t, string(note), "hunter2")

	require.NoError(t, os.Remove(w.file("note")))
	assert.Equal(t, l.Env, w.prepare().Env, "that it was asked offline does not show")
}

func TestNpxIsAskedAgainOnlyAfterAChangeThatMayMatter(t *testing.T) {
	w := newWorld(t)
	require.True(t, w.asks())
	for _, path := range []string{
		".npmrc", "up/project/.npmrc", "up/package.json", "up/node_modules/a/package.json", "up/node_modules/.bin/a",
		"global/lib/node_modules/a/package.json", "bin/node", "npm/package.json", "cache/_npx/1/node_modules/.package-lock.json",
	} {
		w.write(path, "${PROXY}")
		assert.True(t, w.asks(), path)
		assert.False(t, w.asks(), path)
	}
	for entry, matters := range map[string]bool{"PROXY=b": true, "npm_config_registry=b": true, "TERM=b": false} {
		w.server.Env = append(w.server.Env, entry)
		assert.Equal(t, matters, w.asks(), entry)
	}
	w.server.Args = append(w.server.Args, "more")
	w.server.Env = append(w.server.Env, "PATH=/nowhere:"+w.home+"/bin:/usr/bin:/bin")
	assert.False(t, w.asks())
	assert.Contains(t, w.prepare().Env, "PATH="+w.home+"/cache/_npx/1/node_modules/.bin:/nowhere:"+w.home+"/bin:/usr/bin:/bin")
	w.server.Dir = w.home
	assert.True(t, w.asks())
	assert.Equal(t, 1, w.lines("cache/installs"))
}

func TestADamagedOrForeignNoteIsAMiss(t *testing.T) {
	w := newWorld(t)
	w.prepare()
	path := w.file("note")
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	note := string(data)
	for i, bad := range []string{"", note[:40], note[:len(note)-1], "\ufeff" + note, note + "\n", strings.ReplaceAll(note, "a-server", "b-server")} {
		require.NoError(t, os.WriteFile(path, []byte(bad), 0o600))
		assert.True(t, w.asks(), i)
	}
	require.NoError(t, os.Remove(path))
	w.server.Dir = w.home
	w.prepare()
	require.NoError(t, os.Rename(w.file("note"), path))
	w.server.Dir = w.home + "/up/project"
	folder, _ := npx.Installed(w.home+"/state", w.server)
	assert.Empty(t, folder)
	assert.True(t, w.asks(), "it answers another question")
}

func TestARunnerThatMayChooseOtherwiseStays(t *testing.T) {
	w := newWorld(t)
	require.NoError(t, w.server.Check())
	shim := w.server
	shim.Command = w.home + "/shims/npx"
	w.write("shims/npx", "")
	require.ErrorContains(t, shim.Check(), "not npm's own")

	w.write("shims/node", "")
	w.server.Env = append(w.server.Env, "PATH="+w.home+"/shims:/usr/bin:/bin")
	_, err := w.starter.Prepare(t.Context(), w.server)
	require.ErrorContains(t, err, "chooses a Node")
	require.ErrorContains(t, npx.Obstacle(w.home+"/state", w.server), "chooses a Node")

	w.write(".npmrc", "\ufeffscript-shell = /bin/bash\r\n")
	require.ErrorContains(t, w.server.Check(), "script-shell")
}

func TestAReleaseIsLookedForHourlyAndAtAReconnect(t *testing.T) {
	w := newWorld(t)
	session := func() string {
		l := w.prepare()
		l.Settled(true)
		return l.Package.Version
	}
	session()
	w.write("published", "2.0.0")
	w.checkedAgo(59 * time.Minute)
	w.starter.Rest(w.server)
	assert.Equal(t, []string{"1.0.0", "1.0.0"}, []string{session(), session()})

	w.checkedAgo(time.Hour)
	w.running = true
	assert.Equal(t, "1.0.0", session())
	_, outdated := npx.Installed(w.home+"/state", w.server)
	assert.True(t, outdated)
	assert.Equal(t, 1, w.lines("cache/installs"), "a running server keeps its files")
	assert.Equal(t, "2.0.0", session())

	w.running = false
	w.write("published", "3.0.0")
	w.checkedAgo(-2 * time.Hour) // the clock was set back
	w.starter.Rest(w.server)
	assert.Equal(t, 3, w.lines("cache/installs"))

	w.write("published", "4.0.0")
	w.checkedAgo(time.Second)
	w.starter.Reconnected()
	l := w.prepare()
	assert.Equal(t, "this is version 4.0.0 of a, and 2.0.0 is the last that worked; to pin that, write a@2.0.0 in the server's command", text.PinAdvice(&l.Package))

	require.NoError(t, os.Remove(w.home+"/published"))
	w.checkedAgo(time.Second)
	w.starter.Reconnected()
	assert.Equal(t, "4.0.0", session(), "the registry is down")
}

func TestAPinnedPackageIsNeverLookedUp(t *testing.T) {
	w := newWorld(t)
	w.server.Args[1] = "a@1.0.0"
	l := w.prepare()
	asked := w.lines("asked")
	w.checkedAgo(2 * time.Hour)
	l.Settled(true)
	w.starter.Rest(w.server)
	w.starter.Reconnected()
	w.prepare()
	assert.Equal(t, asked, w.lines("asked"))
}

func TestAReconnectDoesNotWaitOutTheRegistry(t *testing.T) {
	w := newWorld(t)
	w.prepare()
	w.starter.Do = func(ctx context.Context, job npx.Job) error {
		deadline, _ := ctx.Deadline()
		assert.Equal(t, npx.LookUp, job.Task)
		assert.WithinRange(t, deadline, job.Asked.Add(-time.Minute), job.Asked.Add(3*time.Second))
		return context.DeadlineExceeded
	}
	w.starter.Reconnected()
	assert.Equal(t, "1.0.0", w.prepare().Package.Version)
}

func TestACopyIsInstalledAgainOnce(t *testing.T) {
	w := newWorld(t)
	l := w.prepare()
	lost := "Error: Cannot find module '" + w.home + "/cache/_npx/1/node_modules/a/part'"
	assert.False(t, l.LostFile("Error: Cannot find module '/elsewhere/b'"))
	assert.False(t, l.LostFile("Error: no token\n at "+l.Package.Program))
	assert.False(t, l.LostFile("Error: ENOENT: no such file or directory, open '/home/me/key.json'\n at "+l.Package.Program))
	assert.False(t, l.LostFile("Error: Cannot find a browser\n at "+l.Package.Program))
	require.True(t, l.LostFile(lost))
	l = w.prepare()
	assert.Equal(t, 2, w.lines("cache/installs"))
	assert.False(t, l.LostFile(lost))

	l.Settled(true)
	require.True(t, l.LostFile(lost), "it has worked since")
	require.NoError(t, os.Remove(w.home+"/published"))
	require.NoError(t, os.Remove(w.home+"/downloaded"))
	_, err := w.starter.Prepare(t.Context(), w.server)
	require.Error(t, err)
	assert.FileExists(t, l.Package.Program, "what cannot be replaced stays")
}

func TestNodeHasSeveralWordsForALostFile(t *testing.T) {
	for name, stderr := range map[string]string{
		"require": "Error: Cannot find module 'b'\nRequire stack:\n- FILE",
		"import":  "Error [ERR_MODULE_NOT_FOUND]: Cannot find package 'b' imported from FILE",
		"open":    "Error: ENOENT: no such file or directory, open 'FILE.wasm'",
	} {
		t.Run(name, func(t *testing.T) {
			l := newWorld(t).prepare()
			assert.True(t, l.LostFile(strings.Replace(stderr, "FILE", l.Package.Program, 1)))
		})
	}
}

func TestAServerThatNpxWouldRunElsewhereStaysWithIt(t *testing.T) {
	w := newWorld(t)
	w.write("npm/bin/npx-cli.js", strings.Replace(fakeNpx, "\nPATH=", "\ncd ..\nPATH=", 1))
	_, err := w.starter.Prepare(t.Context(), w.server)
	require.ErrorContains(t, err, "another directory")
}

// open returns an engine, and a spec that this test's executable serves as helper and as server for.
func (w *world) open() (*engine.Engine, engine.Spec) {
	eng, err := engine.Open(w.t.Context(), engine.Options{Dir: w.home + "/state"})
	require.NoError(w.t, err)
	w.t.Cleanup(func() { assert.NoError(w.t, eng.Close()) })
	command, args := fixture.Command(fixture.Polite)
	s := w.server
	return eng, engine.Spec{Name: s.Name, Command: s.Command, Args: append(append(s.Args, command), args...), Dir: s.Dir, Env: s.Env}
}

func TestConnectionsAtOnceInstallOnce(t *testing.T) {
	w := newWorld(t)
	eng, spec := w.open()
	var all sync.WaitGroup
	for range 4 {
		all.Go(func() {
			c, err := conn.Dial(t.Context(), eng, spec, conn.Options{Auto: conn.RuleNpx})
			if assert.NoError(t, err) {
				defer c.Close()
				_, _ = io.WriteString(c, `{"jsonrpc":"2.0","id":1,"method":"ping"}`+"\n")
				reply, _ := bufio.NewReader(c).ReadString('\n')
				assert.Contains(t, reply, `"result"`)
			}
		})
	}
	all.Wait()
	assert.Equal(t, []int{2, 1}, []int{w.lines("asked"), w.lines("cache/installs")})
}

func TestThePoolMendsACopyUnnoticed(t *testing.T) {
	w := newWorld(t)
	eng, spec := w.open()
	pool := gosdk.NewPool(eng, mcp.NewClient(&mcp.Implementation{Name: "test"}, nil), &gosdk.PoolOptions{SkipNpx: true})
	_, err := pool.Session(t.Context(), spec)
	require.NoError(t, err)
	require.NoError(t, eng.Shutdown(t.Context()))
	require.NoError(t, os.Remove(w.home+"/cache/_npx/1/node_modules/a/part"))
	_, err = pool.Session(t.Context(), spec)
	require.NoError(t, err)
	assert.Equal(t, 2, w.lines("cache/installs"))
}

func TestAServerRunsThroughNpxIfThatGivesNoAnswer(t *testing.T) {
	w := newWorld(t)
	w.write("npm/bin/npx-cli.js", "#!/bin/sh\ncase $* in *--script-shell*) exit 1 ;; esac\nshift 2\nexec \"$@\"\n")
	eng, spec := w.open()
	pool := gosdk.NewPool(eng, mcp.NewClient(&mcp.Implementation{Name: "test"}, nil), &gosdk.PoolOptions{SkipNpx: true})
	session, err := pool.Session(t.Context(), spec)
	require.NoError(t, err)
	assert.NoError(t, session.Ping(t.Context(), nil))
}

func TestAnInstallThatTheRegistryRefusesIsTriedOnce(t *testing.T) {
	for said, tries := range map[string]int{
		"npm error code E404\nnpm error 404 100% 'not' found\n": 1,
		"npm ERR! code ECONNREFUSED\n":                          1,
		"npm error code 1\nnpm error npm error code E404\n":     2, // an install script, which our shell may have upset
	} {
		t.Run(strings.Fields(said)[3], func(t *testing.T) {
			w := newWorld(t)
			w.write("said", said)
			w.write("npm/bin/npx-cli.js", "#!/bin/sh\ncase $* in *--offline*) exit 1 ;; esac\necho >>~/asked\ncat ~/said >&2\nexit 7\n")
			eng, spec := w.open()
			pool := gosdk.NewPool(eng, mcp.NewClient(&mcp.Implementation{Name: "test"}, nil), &gosdk.PoolOptions{SkipNpx: true})
			_, err := pool.Session(t.Context(), spec)
			var exit *gosdk.ExitError
			require.ErrorAs(t, err, &exit)
			assert.Equal(t, 7, *exit.Exit.Code)
			assert.Contains(t, exit.Exit.Stderr, strings.TrimSpace(said))
			assert.Equal(t, tries, w.lines("asked"))
		})
	}
}

// refusing is an engine whose npx finds no registry.
type refusing struct {
	npx.Engine
	tries int
}

func (r *refusing) Run(_ context.Context, _ []string, _ string, mayFail bool) (string, error) {
	if mayFail {
		return "", nil
	}
	r.tries++
	return "", &npx.Failure{Message: "npx failed", Stderr: "npm error code ECONNREFUSED", Status: 7}
}

func TestSessionsThatWaitedForAFailingInstallShareItsError(t *testing.T) {
	w := newWorld(t)
	var eng refusing
	install := func(server npx.Server, asked time.Time) (tries int) {
		err := npx.Job{Task: npx.Resolve, Asked: asked, StateDir: w.home + "/state", Server: server}.Do(t.Context(), &eng)
		var failure *npx.Failure
		require.ErrorAs(t, err, &failure)
		assert.Equal(t, npx.Failure{Message: "npx failed", Stderr: "npm error code ECONNREFUSED", Status: 7, Final: true}, *failure)
		return eng.tries
	}
	together, mirrored := time.Now().Add(-time.Minute), w.server
	mirrored.Env = append([]string{"npm_config_registry=http://mirror.invalid"}, mirrored.Env...)
	assert.Equal(t, 1, install(w.server, together))
	assert.Equal(t, 1, install(w.server, together))
	assert.Equal(t, 2, install(mirrored, together), "another registry may have the package")
	assert.Equal(t, 3, install(w.server, time.Now()), "a later session tries again")
	w.write(".npmrc", "proxy=http://me:${PROXY_PASSWORD}@proxy.invalid")
	assert.Equal(t, 4, install(w.server, together), "the settings may have been mended")
	for i, variable := range []string{"PROXY_PASSWORD=right", "https_proxy=http://proxy.invalid", "NODE_EXTRA_CA_CERTS=ca.pem"} {
		other := w.server
		other.Env = append([]string{variable}, other.Env...)
		assert.Equal(t, 5+i, install(other, together), variable)
	}
}

// deadlines is an engine that only notes by when each command has to end.
type deadlines struct {
	npx.Engine
	seen []time.Time
}

func (d *deadlines) Run(ctx context.Context, _ []string, _ string, _ bool) (string, error) {
	deadline, _ := ctx.Deadline()
	d.seen = append(d.seen, deadline)
	return "", nil
}

func TestAnInstallHasTenMinutesInAll(t *testing.T) {
	w := newWorld(t)
	var eng deadlines
	before := time.Now()
	require.Error(t, npx.Job{Task: npx.Resolve, StateDir: w.home + "/state", Server: w.server}.Do(t.Context(), &eng))
	require.Len(t, eng.seen, 2)
	assert.WithinRange(t, eng.seen[0], before.Add(10*time.Minute), time.Now().Add(10*time.Minute))
	assert.Equal(t, eng.seen[0], eng.seen[1])
}

func TestOnlyACopyInNpxsCacheIsEverRemoved(t *testing.T) {
	w := newWorld(t)
	w.write("npm/bin/npx-cli.js", strings.Replace(fakeNpx, "$cache/_npx/1", "$PWD", 1))
	l := w.prepare()
	assert.False(t, l.LostFile("Error: Cannot find module '"+w.server.Dir+"/node_modules/a/part'"))
}

func TestTheUsersOwnOfflineSettingReachesTheServer(t *testing.T) {
	w := newWorld(t)
	w.write("downloaded", "1.0.0")
	w.server.Args = []string{"--offline", "a"}
	assert.Contains(t, w.prepare().Env, "npm_config_offline=true")
}
