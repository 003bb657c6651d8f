package catalogue

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/internal/statedir"
)

var (
	editor = Client{Revision: `"2025-11-25"`, Name: `"editor"`, Capabilities: "{}"}
	listed = Entry{Answers: map[string]Answer{Tools.Method: {Result: []byte(`{"tools":[{"name":"read"}]}`)}}}
)

func write(t *testing.T, path, content string) {
	require.NoError(t, os.WriteFile(path, []byte(content), 0o700))
}

// learned returns a state directory with one entry, and its server.
func learned(t *testing.T) (string, Server) {
	dir, work := t.TempDir(), t.TempDir()
	write(t, filepath.Join(dir, statedir.KeyFile), dir)
	for _, name := range []string{"server.exe", "main.js", "tools.js", "package.json", "config"} {
		write(t, filepath.Join(work, name), "1")
	}
	server := Server{
		Name: "files", Command: filepath.Join(work, "server.exe"), Args: []string{"main.js", "--config=config", "--key=an-argument"},
		Env: []string{"TOKEN=a-value", "TERM=xterm"}, Dir: work,
	}
	require.NoError(t, open(t, dir, server).Store(editor, listed))
	return dir, server
}

func open(t *testing.T, dir string, server Server) *Catalogue {
	c, err := Open(dir, server)
	require.NoError(t, err)
	return c
}

// files returns those of a subfolder, which may be a pattern.
func files(t *testing.T, dir, subfolder string) []string {
	paths, err := filepath.Glob(filepath.Join(dir, folder, subfolder, "*"))
	require.NoError(t, err)
	return paths
}

func TestAMissNamesItsCause(t *testing.T) {
	for cause, change := range map[string]func(*Server, *Client){
		"":                       func(s *Server, _ *Client) { s.Env = []string{"TMUX_PANE=%2", "TOKEN=a-value"} },
		"the variable TOKEN":     func(s *Server, _ *Client) { s.Env[0] = "TOKEN=another" },
		"the variable READ_ONLY": func(s *Server, _ *Client) { s.Env = append(s.Env, "READ_ONLY=") },
		"in the variable TOKEN":  func(s *Server, _ *Client) { s.Env = nil },
		"the command":            func(s *Server, _ *Client) { s.Args[2] = "--key=another" },
		"the directory":          func(s *Server, _ *Client) { s.Dir = t.TempDir() },
		"the executable":         func(s *Server, _ *Client) { write(t, s.Command, "longer") },
		"the file in argument 1": func(s *Server, _ *Client) {
			_ = os.Chtimes(filepath.Join(s.Dir, "main.js"), time.Time{}, time.Unix(1e9, 0))
		},
		"the file in argument 2":               func(s *Server, _ *Client) { write(t, filepath.Join(s.Dir, "config"), "longer") },
		"differs in the server's code":         func(s *Server, _ *Client) { write(t, filepath.Join(s.Dir, "tools.js"), "longer") },
		"the protocol revision":                func(_ *Server, c *Client) { c.Revision = `"2025-06-18"` },
		"not in the catalogue for this client": func(_ *Server, c *Client) { c.Name = `"shell"` },
		"the client's capabilities":            func(_ *Server, c *Client) { c.Capabilities = `{"roots":{}}` },
		"it is not in the catalogue":           func(s *Server, _ *Client) { s.Scope = "another" },
	} {
		dir, server := learned(t)
		client := editor
		change(&server, &client)
		entry, miss := open(t, dir, server).Lookup(client)
		assert.Contains(t, miss, cause)
		assert.Equal(t, cause == "", miss == "" && entry.Answers != nil, cause)
	}
}

func TestAMissingCommandHasNoCatalogue(t *testing.T) {
	dir, server := learned(t)
	require.NoError(t, os.Remove(server.Command))
	_, err := Open(dir, server)
	require.Error(t, err)
}

func TestAFileIsPrivateAndHoldsNoValue(t *testing.T) {
	dir, _ := learned(t)
	require.NotEmpty(t, files(t, dir, "*"))
	for _, path := range files(t, dir, "*") {
		data, err := os.ReadFile(path)
		require.NoError(t, err)
		require.NotContains(t, string(data), "a-value")
		require.NotContains(t, string(data), "an-argument")
		info, err := os.Stat(path)
		require.NoError(t, err)
		require.True(t, runtime.GOOS == "windows" || info.Mode().Perm() == 0o600, info.Mode())
	}
}

func TestABadFileIsAMiss(t *testing.T) {
	for _, subfolder := range []string{entriesFolder, answersFolder} {
		dir, server := learned(t)
		c, path := open(t, dir, server), files(t, dir, subfolder)[0]
		good, err := os.ReadFile(path)
		require.NoError(t, err)

		// These are sound, but of another scope and of another state directory.
		server.Scope = "other"
		require.NoError(t, open(t, dir, server).Store(editor, listing("other")))
		otherDir, _ := learned(t)
		var bad [][]byte
		for _, foreign := range slices.Concat(files(t, otherDir, subfolder), files(t, dir, subfolder)) {
			if data, _ := os.ReadFile(foreign); foreign != path {
				bad = append(bad, data)
			}
		}
		bad = append(bad, append([]byte("\ufeff"), good...), append(bytes.Clone(good), "\r\n"...), make([]byte, len(good)), []byte(`{"tools":[]}`))
		for i := 0; i < len(good); i += 7 {
			flipped := bytes.Clone(good)
			flipped[i] ^= 1
			bad = append(bad, flipped, good[:i])
		}
		for _, data := range bad {
			write(t, path, string(data))
			why, _ := c.MustStart()
			entry, miss := c.Lookup(editor)
			require.True(t, (why == damaged || subfolder == answersFolder) && miss == damaged && entry.Answers == nil, "%q %q %q", why, miss, data)
		}
		require.NoError(t, c.Store(editor, listed))
		entry, _ := c.Lookup(editor)
		require.Equal(t, listed.Answers, entry.Answers)
	}
}

func TestAnEntryLastsAWeek(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, server := learned(t)
		time.Sleep(7*24*time.Hour - time.Second)
		_, miss := open(t, dir, server).Lookup(editor)
		require.Empty(t, miss)
		time.Sleep(time.Second)
		_, miss = open(t, dir, server).Lookup(editor)
		require.NotEmpty(t, miss)
	})
}

func TestTheOldestFilesGo(t *testing.T) {
	dir, server := learned(t)
	for _, path := range files(t, dir, "*") {
		require.NoError(t, os.Chtimes(path, time.Time{}, time.Now().Add(-time.Hour)))
	}
	newer := server
	newer.Scope = "newer"
	require.NoError(t, open(t, dir, newer).Store(editor, listed))
	d := openDisk(dir)
	d.added = 1
	d.account(4 * blockSize)
	require.Len(t, files(t, dir, "*"), 4, "the facts, entry and answer of one, and the total")
	require.Empty(t, missOf(t, dir, newer), "the answer that both had was kept")
	require.NotEmpty(t, missOf(t, dir, server))
}

func TestTheFilesOfFormat1StayUntilTheyExpire(t *testing.T) {
	dir, server := learned(t)
	valid, old := filepath.Join(dir, folder, "a-b-c"), filepath.Join(dir, folder, "a-b-d")
	write(t, valid, "1")
	write(t, old, "1")
	require.NoError(t, os.Chtimes(old, time.Time{}, time.Now().Add(-maxAge-time.Hour)))
	require.Empty(t, missOf(t, dir, server))
	require.NoError(t, Clear(dir, func(string, string) bool { return true }))
	openDisk(dir).sweep(0)
	require.FileExists(t, valid)
	require.NoFileExists(t, old)
}

func TestManyTenantsShareAnAnswerAndNoEntry(t *testing.T) {
	t.Parallel()
	const tenants = 600
	dir, server := learned(t)
	for i := range tenants {
		server.Scope = fmt.Sprint(i)
		require.Equal(t, "it is not in the catalogue", missOf(t, dir, server))
		require.NoError(t, open(t, dir, server).Store(editor, listed))
	}
	require.Len(t, All(dir), tenants+1)
	require.Len(t, files(t, dir, answersFolder), 1)
	total, _ := load[usage](openDisk(dir), usageFile)
	require.EqualValues(t, (2*(tenants+1)+1)*blockSize, total.Bytes)

	require.NoError(t, Clear(dir, func(_, scope string) bool { return scope != "7" }))
	require.Len(t, Servers(dir), 1)
	server.Scope = "7"
	require.Empty(t, missOf(t, dir, server))
}

func listing(tools ...string) Entry {
	var items []string
	for _, name := range tools {
		items = append(items, fmt.Sprintf(`{"name":%q}`, name))
	}
	return Entry{Answers: map[string]Answer{Tools.Method: {Result: []byte(`{"tools":[` + strings.Join(items, ",") + `]}`)}}}
}

func missOf(t *testing.T, dir string, server Server) string {
	_, miss := open(t, dir, server).Lookup(editor)
	return miss
}

func TestAChangeDropsTheEntriesThatGaveTheOldAnswer(t *testing.T) {
	dir, here := learned(t)
	folder, tenant, unlike := here, here, here
	folder.Dir, tenant.Scope, unlike.Dir = t.TempDir(), "tenant", t.TempDir()
	store := func(server Server, tools ...string) {
		require.NoError(t, open(t, dir, server).Store(editor, listing(tools...)))
	}
	store(here, "read", "write")
	store(folder, "write", "read")
	store(tenant, "read", "write")
	store(unlike, "other")
	store(here, "write", "read")
	require.Empty(t, missOf(t, dir, folder), "the order is no change")

	store(here, "read", "write", "delete")
	require.Empty(t, missOf(t, dir, here))
	require.Empty(t, missOf(t, dir, unlike))
	require.Equal(t, outdated, missOf(t, dir, tenant))
	why, _ := open(t, dir, folder).MustStart()
	require.Equal(t, outdated, why)

	store(tenant, "read", "write")
	require.Equal(t, outdated, missOf(t, dir, folder), "one entry does not confirm another")
	store(folder, "read", "write", "delete")
	require.Empty(t, missOf(t, dir, tenant), "the change counts once")
}

func TestAnEmptyListThatFillsSaysNothingOfOtherServers(t *testing.T) {
	dir, one := learned(t)
	other := one
	other.Name = "other"
	store := func(server Server, prompts string) {
		entry := listing("read")
		entry.Answers["prompts/list"] = Answer{Result: []byte(`{"prompts":[` + prompts + `]}`)}
		require.NoError(t, open(t, dir, server).Store(editor, entry))
	}
	store(one, "")
	store(other, "")
	store(one, `{"name":"new"}`)
	require.Empty(t, missOf(t, dir, other))
}

func TestAFailedStartCountsInItsScope(t *testing.T) {
	dir, here := learned(t)
	folder, tenant := here, here
	folder.Dir, tenant.Scope = t.TempDir(), "tenant"
	require.NoError(t, open(t, dir, folder).Store(editor, listed))
	require.NoError(t, open(t, dir, tenant).Store(editor, listed))
	open(t, dir, here).Drop()
	require.Equal(t, failed, missOf(t, dir, here))
	require.Equal(t, outdated, missOf(t, dir, folder))
	require.Empty(t, missOf(t, dir, tenant))

	require.NoError(t, open(t, dir, folder).Store(editor, listed))
	open(t, dir, here).Drop()
	require.Empty(t, missOf(t, dir, folder), "a folder in which it never starts does not keep the others missing")
}

func TestAMissIsComparedWithItsClientsEntries(t *testing.T) {
	dir, server := learned(t)
	for i := range 20 {
		other := server
		other.Env = []string{"TOKEN=new", fmt.Sprint("OTHER=", i)}
		require.NoError(t, open(t, dir, other).Store(Client{Name: `"shell"`}, listed))
	}
	server.Env = []string{"TOKEN=new"}
	require.Equal(t, "its catalogue entry differs in the variable TOKEN", missOf(t, dir, server))
}

func TestHitsAndMissesAreCounted(t *testing.T) {
	dir, server := learned(t)
	c := open(t, dir, server)
	var all sync.WaitGroup
	for range 8 {
		all.Go(func() { c.Count("") })
	}
	all.Wait()
	for i, why := range []string{"a", "b", "the last"} {
		require.False(t, Servers(dir)[0].KeepsMissing(), i)
		c.Count(why)
	}
	facts := Servers(dir)[0].Facts
	require.Equal(t, []int{8, 3}, []int{facts.Hits, facts.Misses})
	require.Equal(t, "the last", facts.LastMiss)
	require.True(t, facts.KeepsMissing())
	c.Count(runsFromStart + "it has no tools")
	require.False(t, Servers(dir)[0].KeepsMissing())
}

func TestReadersAmongWritersSeeAWholeEntryOrNone(t *testing.T) {
	dir, server := learned(t)
	c := open(t, dir, server)
	var all sync.WaitGroup
	for range 16 {
		all.Go(func() {
			_ = c.Store(editor, listed) // Windows may refuse while another has the file open
			if entry, miss := c.Lookup(editor); miss == "" || runtime.GOOS != "windows" {
				assert.Equal(t, listed.Answers, entry.Answers)
			}
		})
	}
	all.Wait()
	require.Len(t, files(t, dir, entriesFolder), 1)
}

func TestAnAnswerThatRepeatsASecretIsNotKept(t *testing.T) {
	for description, kept := range map[string]bool{
		"queries postgresql://app:Zq81xw0LmP@db/shop": false,
		"signed in with h7Kd92LsQ0":                   false,
		"queries postgres; pass --token abc123def":    true,
	} {
		dir, server := learned(t)
		server.Args, server.Env = []string{"postgresql://app:Zq81xw0LmP@db/shop"}, []string{"API_KEY=h7Kd92LsQ0", "PGPASSWORD=postgres"}
		c, tools := open(t, dir, server), fmt.Appendf(nil, `{"tools":[{"name":"query","description":%q}]}`, description)
		require.NoError(t, c.Store(editor, Entry{Answers: map[string]Answer{Tools.Method: {Result: tools}}}))
		why, isEager := c.MustStart()
		assert.Equal(t, !kept, isEager, why)
		assert.Equal(t, kept, slices.ContainsFunc(files(t, dir, "*"), func(path string) bool {
			data, err := os.ReadFile(path)
			require.NoError(t, err)
			return bytes.Contains(data, []byte(description))
		}), description)
	}
}

func TestATokenInAClientsNameIsMasked(t *testing.T) {
	const wellKnown, fromEnv = "ghp_Zq81xw0LmPh7Kd92LsQ0Zq81xw0LmPh7Kd92", "h7Kd92LsQ0"
	dir, server := learned(t)
	server.Env = []string{"API_KEY=" + fromEnv}
	c, client := open(t, dir, server), Client{Name: `"agent ` + wellKnown + " " + fromEnv + `"`}
	require.NoError(t, c.Store(client, listed))
	entry, _ := c.Lookup(client)
	require.Equal(t, listed.Answers, entry.Answers)
	records := All(dir)
	require.True(t, slices.ContainsFunc(records, func(r Record) bool { return r.Client == "agent [redacted] [redacted]" }), records)
	for _, path := range files(t, dir, "*") {
		data, err := os.ReadFile(path)
		require.NoError(t, err)
		require.NotContains(t, string(data), fromEnv)
	}
}
