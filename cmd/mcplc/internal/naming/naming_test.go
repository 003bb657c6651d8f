package naming

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

// split splits at spaces, and reads · as a space within a word.
func split(line string) []string {
	words := strings.Fields(line)
	for i := range words {
		words[i] = strings.ReplaceAll(words[i], "·", " ")
	}
	return words
}

func TestServer(t *testing.T) {
	for line, want := range map[string]string{
		`npx -y @modelcontextprotocol/server-everything stdio`:               "server-everything",
		`npx --registry https://example.com @playwright/mcp@latest`:          "playwright-mcp",
		`cmd /d /c npx.cmd -y notes@1.2`:                                     "notes",
		`npx tsx /srv/notes/src/index.ts`:                                    "notes",
		`npm --prefix /srv/notes start`:                                      "notes",
		`pnpm dlx notes`:                                                     "notes",
		`uvx --from git+https://example.com/a/b notes==1.0 --port 1`:         "notes",
		`uv --directory /srv/weather run server.py`:                          "weather",
		`uv run --with mcp mcp run /srv/weather.py`:                          "weather",
		`/usr/bin/python3.12 -u -m mcp_server_time`:                          "mcp_server_time",
		`python -c print(1)`:                                                 "python",
		`node build/index.js`:                                                "project",
		`node /x/node_modules/@a/notes/dist/index.js`:                        "notes",
		`C:\Program·Files\node.exe C:\notes\dist\index.js`:                   "notes",
		`deno run -A jsr:@a/notes`:                                           "notes",
		`java -Xmx1g -jar /opt/notes.jar`:                                    "notes",
		`go run ./cmd/notes`:                                                 "notes",
		`docker run -it --rm -e TOKEN -v /a:/b --pull=always a.io/b/notes:1`: "notes",
		`env -u A B=c /opt/bin/notes --stdio`:                                "notes",
		`bash -lc cd·/srv·&&·A=b·exec·npx·notes·|·tee·log`:                   "notes",
		`sh -c while·:;·do·:;·done`:                                          "sh",
		`sh -c cat`:                                                          "cat",
		`sh /srv/notes/run.sh`:                                               "notes",
		`cat`:                                                                "cat",
		`npx -p`:                                                             "npx",
	} {
		assert.Equal(t, want, name(split(line), "/home/me/project"), line)
	}
}

func TestNamesHoldNoSecret(t *testing.T) {
	t.Setenv("SERVICE_TOKEN", "from-the-environment")
	for line, want := range map[string]string{
		`npx·-y·notes·--token·hunter2`:                       "notes",
		`npx --api-key hunter2 notes`:                        "notes",
		`npx --api-key hunter2`:                              "npx",
		`sh -c uvx·--password·'a·hunter2'·notes`:             "notes",
		`node --login from-the-environment notes.js`:         "notes",
		`TOKEN=hunter2`:                                      "TOKEN",
		`postgres://me:a/hunter2@db`:                         "me",
		`npx https://example.com/notes/x7Kq2Zr9Lm4Pw8Vt3Bn6`: "notes",
	} {
		assert.Equal(t, want, Server(split(line)), line)
		assert.NotContains(t, Program(split(line)), "hunter2", line)
	}
}

func TestProgram(t *testing.T) {
	for line, want := range map[string]string{
		`claude --resume`: "claude",
		`-zsh`:            "zsh",
		`bash -c a·b`:     "bash",
		`npm·exec·thing`:  "npm",
		`node /usr/lib/node_modules/@google/gemini-cli/dist/index.js`:                   "gemini-cli",
		`/usr/share/code/code·--type=utility`:                                           "code",
		`/Applications/Cursor.app/Contents/Frameworks/Helper.app/Contents/MacOS/Helper`: "Cursor",
		`C:\Program·Files\Claude\Claude.exe`:                                            "Claude",
	} {
		assert.Equal(t, want, Program(split(line)), line)
	}
}

func FuzzNames(f *testing.F) {
	f.Add("sh -c a·;·npx·--prefix")
	f.Fuzz(func(t *testing.T, line string) {
		assert.NotEmpty(t, Server(split(line)))
		Program(split(line))
	})
}
