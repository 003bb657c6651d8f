package tree

import (
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/mcplc/mcplc/events"
)

// judge judges a program, given as its name, path and arguments between bars.
func judge(rules events.Cleanup, program string, leadsSession bool) events.Sparing {
	words := strings.Split(program, "|")
	p := Info{Identity: events.Identity{PID: 5}, Name: words[0], SID: 4}
	if leadsSession {
		p.SID = p.PID
	}
	if len(words) == 2 {
		words = append(words, path.Base(words[1]))
	}
	return spareReason(rules, p, Program{Path: words[1], Args: words[2:]})
}

func TestWhatIsSparedByDefault(t *testing.T) {
	for want, programs := range map[events.Sparing][]string{
		events.SparedBrowser: {
			"chrome|/opt/google/chrome/chrome|chrome|https://login.example/?headless",
			"Google Chrome|/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
			`msedge.exe|C:\Edge\MSEdge.exe|msedge|--new-window`,
			"firefox||firefox",
		},
		events.SparedMultiplexer: {"tmux: server|/usr/bin/tmux", "screen|/usr/bin/screen|SCREEN|-dm"},
		events.SparedAgent: {
			"ssh-agent|/usr/bin/ssh-agent", "gpg-agent|/usr/bin/gpg-agent",
			"ssh|/usr/bin/ssh|ssh: /tmp/control [mux]", "ssh|/usr/bin/ssh|ssh|-fNM|host",
			"podman pause|/usr/bin/podman|podman|run|image", "podman|/usr/bin/podman",
			"catatonit|/usr/bin/catatonit|catatonit|-P", "aardvark-dns|/usr/lib/podman/aardvark-dns",
			"pasta.avx2|/usr/bin/pasta.avx2|pasta|--netns|/run/user/1/containers/networks/rootless-netns/rootless-netns",
		},
		"": {
			"node|/usr/bin/node|node|chrome", "chromedriver|/usr/bin/chromedriver",
			"chrome|/opt/chrome|chrome|--headless=new", "chrome|/opt/chrome|chrome --remote-debugging-pipe about:blank",
			"chrome|/opt/chrome|chrome|--type=renderer", "firefox|/opt/firefox|firefox|-marionette",
			"tmux: client|/usr/bin/tmux|tmux|attach", "screen|/usr/bin/screen|screen|-r",
			"ssh|/usr/bin/ssh|ssh|host|server", "ssh|/usr/bin/ssh|ssh|-oMACs=x|host",
			"podman|/usr/bin/podman|podman|run|image", "conmon|/usr/bin/conmon",
			"catatonit|/usr/bin/catatonit|catatonit|--|server", "pasta|/usr/bin/pasta|pasta|--netns|/run/netns/netns-1",
		},
	} {
		for _, program := range programs {
			assert.Equal(t, want, judge(events.Cleanup{}, program, false), program)
			assert.Empty(t, judge(events.Cleanup{NoDefaultSpare: true}, program, false), program)
		}
	}
}

func TestATmuxWithoutATitleIsAServerIfItLeadsASession(t *testing.T) {
	assert.Equal(t, events.SparedMultiplexer, judge(events.Cleanup{}, "tmux|/opt/bin/tmux", true))
	assert.Empty(t, judge(events.Cleanup{}, "tmux|/opt/bin/tmux", false))
}

func TestSpareGlobsMatchTheProgramOnly(t *testing.T) {
	const program = "gradle-daemon-w|/opt/jdk/java|./launcher|--serve"
	for glob, want := range map[string]events.Sparing{
		"gradle-*": events.SparedGlob, "java": events.SparedGlob, "/opt/*/java": events.SparedGlob, "launch??": events.SparedGlob,
		"--serve": "", "jav": "", "[": "",
	} {
		assert.Equal(t, want, judge(events.Cleanup{Spare: []string{glob}, NoDefaultSpare: true}, program, false), glob)
	}
}
