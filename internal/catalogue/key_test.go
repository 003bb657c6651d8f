package catalogue

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// tree makes files in a new folder, given pairs of a path and a content in which ROOT is that folder.
func tree(t *testing.T, pairs ...string) string {
	root := realPath(t.TempDir())
	for i := 0; i < len(pairs); i += 2 {
		put(t, filepath.Join(root, pairs[i]), strings.ReplaceAll(pairs[i+1], "ROOT", root))
	}
	return root
}

func put(t *testing.T, path, content string) {
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	write(t, path, content)
}

func needUnix(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("it needs links, modes or programs without an extension")
	}
}

func TestANewShellOrClientVersionHits(t *testing.T) {
	needUnix(t)
	dir, server := learned(t)
	root := tree(t, "node24/bin/node", "", "node22/bin/node", "", "other/x", "")
	shell := func(n int, node string, path ...string) Server {
		link, arg0 := filepath.Join(root, fmt.Sprint("multishell", n)), filepath.Join(root, fmt.Sprint("codex-arg0", n))
		require.NoError(t, os.Symlink(filepath.Join(root, node), link))
		require.NoError(t, os.Mkdir(arg0, 0o700))
		server.Command = link + "/bin/node"
		server.Env = []string{"PATH=" + strings.Join(append([]string{arg0, link + "/bin"}, path...), ":")}
		for _, name := range strings.Fields("FNM_MULTISHELL_PATH AI_AGENT CLAUDE_CODE_ENTRYPOINT DIRENV_DIFF _P9K_SSH_TTY CHROME_CRASHPAD_PIPE_NAME npm_config_user_agent") {
			server.Env = append(server.Env, fmt.Sprint(name, "=", n))
		}
		return server
	}
	require.NoError(t, open(t, dir, shell(1, "node24")).Store(editor, listed))
	assert.Empty(t, missOf(t, dir, shell(2, "node24", root+"/multishell1/bin", root+"/gone")))
	assert.Equal(t, "its catalogue entry differs in the variable PATH", missOf(t, dir, shell(3, "node24", root+"/other")))
	assert.Contains(t, missOf(t, dir, shell(4, "node22")), "the executable")
}

func TestTheCodeIsFoundFromTheCommand(t *testing.T) {
	needUnix(t)
	const site = "venv/lib/python3.13/site-packages/"
	root := tree(t,
		"bin/node", "", "bin/npx", "", "bin/npm", "", "bin/uv", "", "bin/uvx", "", "bin/sh", "", "bin/go", "", "bin/native", "\x7fELF",
		"home/server.js", "", "home/package.json", "", "work/package.json", "", "work/.claude/own/main.js", "",
		"js/package.json", "", "js/dist/index.js", "", "js/run.sh", "#!/bin/sh", "loose/main.py", "",
		"py/pyproject.toml", "", "py/src/edited/__init__.py", "", "py/server.py", "", "mapped/setup.py", "", "mapped/flat/__init__.py", "",
		"work/node_modules/@org/local/package.json", `{"version":"1.2.3"}`, "work/node_modules/@org/local/dist/index.js", "",
		"home/.npm/_npx/a3241bba59c344f5/node_modules/@modelcontextprotocol/server-filesystem/package.json", `{"version":"4.5.6"}`,
		"venv/bin/python", "", "venv/bin/edited", "#!python\nfrom edited.cli import main\nsys.exit(main())",
		site+"_edited.pth", "ROOT/py/src\n", site+"__editable___flat_finder.py", "MAPPING = {'flat': 'ROOT/mapped/flat'}",
		site+"git_server/__init__.py", "", site+"git_server-7.8.dist-info/RECORD", "",
	)
	for line, want := range map[string]string{
		"bin/node ROOT/js/dist/index.js ROOT/py":            "js",
		"bin/node --max-old-space-size 99 ../js/dist/index": "js",
		"bin/node ../js":                                           "js",
		"bin/npx -y tsx ../js/dist/index.js":                       "js",
		"bin/npx ROOT/js":                                          "js",
		"bin/npm --prefix=ROOT/js start":                           "js",
		"bin/sh -c cd\tROOT/js&&node\tdist/index.js":               "js",
		"js/run.sh":                                                "js",
		"bin/npm start":                                            "work",
		"bin/go run .":                                             "work",
		"bin/node .claude/own/main.js":                             "work/.claude/own",
		"bin/node ROOT/home/server.js":                             "home flat",
		"venv/bin/python ROOT/loose/main.py":                       "loose",
		"bin/uv --directory ROOT/py run edited":                    "py",
		"bin/uv run --with mcp mcp run ROOT/py/server.py:app":      "py",
		"bin/uv run edited --repository ROOT/js":                   "work",
		"bin/uvx --from ROOT/py edited":                            "py",
		"venv/bin/python -m edited.cli":                            "py",
		"venv/bin/edited":                                          "py",
		"venv/bin/python -m flat":                                  "mapped",
		"venv/bin/python -m git_server":                            "git_server-7.8",
		"bin/node node_modules/@org/local/dist/index.js ROOT/js":   "1.2.3",
		"bin/npx @org/local":                                       "1.2.3",
		"bin/npx -y @modelcontextprotocol/server-filesystem ../js": "4.5.6",
		"bin/uvx git-server --repository ROOT/js":                  "",
		"bin/uvx --python 3.13 git-server ROOT/js":                 "",
		"bin/native ROOT/js":                                       "",
	} {
		words := strings.Split(strings.ReplaceAll(line, "ROOT", root), " ")
		server := Server{Command: filepath.Join(root, words[0]), Args: words[1:], Dir: root + "/work", Env: []string{"HOME=" + root + "/home"}}
		dir, executable, err := server.resolve()
		code := server.code(dir, executable)
		require.NoError(t, err)
		switch folder, flat := strings.CutSuffix(want, " flat"); {
		case want == "":
			assert.Equal(t, Code{}, code, line)
		case exists(filepath.Join(root, folder)):
			assert.Equal(t, Code{Projects: []Project{{filepath.Join(root, folder), flat}}}, code, line)
		default:
			assert.Empty(t, code.Projects, line)
			assert.Contains(t, fmt.Sprint(code.Packages), want, line)
		}
	}
}

func TestAProgramThatAShellRunsCounts(t *testing.T) {
	needUnix(t)
	for _, content := range []string{"\x7fELF", "#!/bin/sh"} {
		dir, server := learned(t)
		program := filepath.Join(tree(t, "server", content), "server")
		require.NoError(t, os.Chmod(program, 0o700))
		server.Command, server.Args = "/bin/sh", []string{"-c", "exec " + program + " --stdio"}
		require.NoError(t, open(t, dir, server).Store(editor, listed))
		require.Empty(t, missOf(t, dir, server))
		write(t, program, content+" rebuilt")
		require.Contains(t, missOf(t, dir, server), "the executable")
	}
}

func TestTheCodeIsFoundBehindAShellsOtherCommands(t *testing.T) {
	needUnix(t)
	dir, server := learned(t)
	root := tree(t, "main.js", "")
	server.Command, server.Args = "/bin/sh", []string{"-c", "mkdir -p data && node " + root + "/main.js"}
	require.NoError(t, open(t, dir, server).Store(editor, listed))
	require.Empty(t, missOf(t, dir, server))
	put(t, root+"/main.js", "edited")
	require.Contains(t, missOf(t, dir, server), partCode)
}

func TestOnlyCodeCausesAMiss(t *testing.T) {
	for path, hits := range map[string]bool{
		"lib/deep/tool.ts": false, "package.json": false, "uv.lock": false,
		"state.json": true, "logs/today.log": true, "memory.db": true, "__pycache__/x.py": true, ".cache/x.js": true,
		"node_modules/dep/index.js": true, "env/lib/dep.py": true,
	} {
		dir, server := learned(t)
		server.Args = append(server.Args, "memory.db")
		put(t, filepath.Join(server.Dir, "env", "pyvenv.cfg"), "")
		require.NoError(t, open(t, dir, server).Store(editor, listed))
		put(t, filepath.Join(server.Dir, path), "changed")
		assert.Equal(t, hits, missOf(t, dir, server) == "", path)
	}
}

func TestAnInstalledServerGoesByItsVersion(t *testing.T) {
	dir, server := learned(t)
	server.Args = []string{"node_modules/s/index.js"}
	at := func(name string) string { return filepath.Join(server.Dir, "node_modules", "s", name) }
	put(t, at("index.js"), "")
	put(t, at("package.json"), `{"version":"1"}`)
	require.NoError(t, open(t, dir, server).Store(editor, listed))
	put(t, at("cache.js"), "")
	put(t, filepath.Join(server.Dir, "tools.js"), "the user's own")
	require.Empty(t, missOf(t, dir, server))
	put(t, at("package.json"), `{"version":"2"}`)
	require.Contains(t, missOf(t, dir, server), partCode)
}

func TestSourcesThatAServerWritesAsItStartsDoNotCount(t *testing.T) {
	dir, server := learned(t)
	size := 1
	edit := func(name string) {
		size++
		put(t, filepath.Join(server.Dir, name), strings.Repeat("x", size))
	}
	start := func(writes string) {
		c := open(t, dir, server)
		edit(writes)
		require.NoError(t, c.Store(editor, listed))
	}
	start("generated.js")
	require.Empty(t, missOf(t, dir, server), "a new file is the server's")
	start("tools.js")
	require.Contains(t, missOf(t, dir, server), partCode, "one change may be an edit")
	start("tools.js")
	require.Empty(t, missOf(t, dir, server))
	start("data.json")
	require.Empty(t, missOf(t, dir, server))
	edit("tools.js")
	require.Contains(t, missOf(t, dir, server), partCode, "it counts again")
}

func TestAWalkFollowsLinksOnce(t *testing.T) {
	needUnix(t)
	root := tree(t, "project/a/main.js", "", "shared/lib.js", "")
	for link, target := range map[string]string{"a/up": "..", "self": "self", "linked": "../shared", "gone.js": "nothing"} {
		require.NoError(t, os.Symlink(target, filepath.Join(root, "project", link)))
	}
	var seen []string
	require.NoError(t, Project{Dir: root + "/project"}.Walk(func(path string, _ fs.FileInfo) { seen = append(seen, filepath.Base(path)) }))
	require.ElementsMatch(t, []string{"main.js", "lib.js"}, seen)
}

func TestAWalkIsBounded(t *testing.T) {
	root := tree(t, "a.js", "", "b.js", "", "data.txt", "")
	for want, w := range map[string]walk{"over 50000 files": {walked: maxWalked - 2}, "over 10000 source files": {sources: maxSources - 1}} {
		w.enter, w.visit, w.entered = func(string) {}, func(string, fs.FileInfo) {}, map[string]bool{}
		require.ErrorContains(t, w.folder(root, true), want)
	}
}

func TestCodeThatCannotBeSeenIsNeverAnsweredFor(t *testing.T) {
	needUnix(t)
	if os.Getuid() == 0 {
		t.Skip("root reads every folder")
	}
	for mode, want := range map[fs.FileMode]string{0o100: "its project cannot be read", 0: ""} {
		dir, server := learned(t)
		closed := filepath.Join(server.Dir, "closed")
		require.NoError(t, os.Mkdir(closed, mode))
		t.Cleanup(func() { _ = os.Chmod(closed, 0o700) })
		require.Equal(t, want == "", missOf(t, dir, server) == "")
		require.NoError(t, open(t, dir, server).Store(editor, listed))
		why, isEager := open(t, dir, server).MustStart()
		require.Contains(t, why, want)
		require.Equal(t, want != "", isEager)
	}
}

func TestAnotherVersionOfAPackageThatUvOrPipxRunsIsAMiss(t *testing.T) {
	needUnix(t)
	const site = "/lib/python3.13/site-packages/tiny_server-V.dist-info/RECORD"
	for _, c := range []struct{ line, variable, path string }{
		{"uvx tiny-server", "", ".cache/uv/wheels-v6/pypi/tiny-server/V-py3-none-any.http"},
		{"uvx -p 3.13 -f . Tiny_Server@latest", "", ".cache/uv/wheels-v6/index/7b61/tiny-server/V-py3-none-any.rev"},
		{"uvx --from=tiny.server[all]>=1 serve", "XDG_CACHE_HOME=ROOT/x", "x/uv/wheels-v1/pypi/tiny-server/tiny_server-V-py3-none-any.http"},
		{"uv tool run tiny-server", "UV_CACHE_DIR=ROOT/x", "x/sdists-v9/pypi/tiny-server/V/revision.http"},
		{"uvx --cache-dir ROOT/x tiny-server", "", "x/wheels-v6/pypi/tiny-server/V-py3-none-any.http"},
		{"uvx tiny-server", "", ".local/share/uv/tools/tiny-server" + site},
		{"uvx tiny-server", "UV_TOOL_DIR=ROOT/x", "x/tiny-server" + site},
		{"pipx run tiny-server", "", ".cache/pipx/45b6" + site},
		{"pipx run --pip-args=--pre --spec tiny-server serve", "PIPX_HOME=ROOT/x", "x/.cache/45b6" + site},
	} {
		dir, server := learned(t)
		root := tree(t, "uv", "", "uvx", "", "pipx", "")
		words := strings.Fields(strings.ReplaceAll(c.line, "ROOT", root))
		server.Command, server.Args = filepath.Join(root, words[0]), words[1:]
		server.Env = []string{"HOME=" + root, strings.ReplaceAll(c.variable, "ROOT", root)}
		fetch := func(pairs ...string) { put(t, filepath.Join(root, strings.NewReplacer(pairs...).Replace(c.path)), "") }

		first := open(t, dir, server)
		fetch("V", "1.0")
		require.NoError(t, first.Store(editor, listed))
		fetch("V", "1.0", ".http", ".lock")
		fetch("V", "2.0", "tiny", "other")
		assert.Empty(t, missOf(t, dir, server), c.line)
		fetch("V", "2.0")
		assert.Contains(t, missOf(t, dir, server), partCode, c.line)
	}
}
