package catalogue

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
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

// stored returns a state directory with one entry, and its server.
func stored(t *testing.T) (string, Server) {
	dir, work := t.TempDir(), t.TempDir()
	write(t, filepath.Join(dir, statedir.KeyFile), dir)
	for _, name := range []string{"server.exe", "main.js", "config"} {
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

func files(t *testing.T, dir string) []string {
	paths, err := filepath.Glob(filepath.Join(dir, folder, "*"))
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
		"the file in argument 2":    func(s *Server, _ *Client) { write(t, filepath.Join(s.Dir, "config"), "longer") },
		"the protocol revision":     func(_ *Server, c *Client) { c.Revision = `"2025-06-18"` },
		"the client's name":         func(_ *Server, c *Client) { c.Name = `"shell"` },
		"the client's capabilities": func(_ *Server, c *Client) { c.Capabilities = `{"roots":{}}` },
		"not in the catalogue":      func(s *Server, _ *Client) { s.Scope = "another" },
	} {
		dir, server := stored(t)
		client := editor
		change(&server, &client)
		entry, miss := open(t, dir, server).Lookup(client)
		assert.Contains(t, miss, cause)
		assert.Equal(t, cause == "", miss == "" && entry.Answers != nil, cause)
	}
}

func TestAMissingCommandHasNoCatalogue(t *testing.T) {
	dir, server := stored(t)
	require.NoError(t, os.Remove(server.Command))
	_, err := Open(dir, server)
	require.Error(t, err)
}

func TestAFileIsPrivateAndHoldsNoValue(t *testing.T) {
	dir, _ := stored(t)
	path := files(t, dir)[0]
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NotContains(t, string(data), "a-value")
	require.NotContains(t, string(data), "an-argument")
	info, err := os.Stat(path)
	require.NoError(t, err)
	require.True(t, runtime.GOOS == "windows" || info.Mode().Perm() == 0o600, info.Mode())
}

func TestABadFileIsAMiss(t *testing.T) {
	dir, server := stored(t)
	c, path := open(t, dir, server), files(t, dir)[0]
	good, err := os.ReadFile(path)
	require.NoError(t, err)

	// These are sound, but of another client and of another state directory.
	require.NoError(t, c.Store(Client{Name: "other"}, listed))
	otherDir, _ := stored(t)
	var bad [][]byte
	for _, foreign := range slices.Concat(files(t, otherDir), files(t, dir)) {
		if data, _ := os.ReadFile(foreign); foreign != path {
			bad = append(bad, data)
			require.NoError(t, os.Remove(foreign))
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
		require.True(t, why != "" && miss != "" && entry.Answers == nil, "%q", data)
	}
	require.NoError(t, c.Store(editor, listed))
	entry, _ := c.Lookup(editor)
	require.Equal(t, listed, entry)
}

func TestAnEntryLastsAWeek(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, server := stored(t)
		time.Sleep(7*24*time.Hour - time.Second)
		_, miss := open(t, dir, server).Lookup(editor)
		require.Empty(t, miss)
		time.Sleep(time.Second)
		_, miss = open(t, dir, server).Lookup(editor)
		require.NotEmpty(t, miss)
	})
}

func TestTheOldestFilesGo(t *testing.T) {
	dir, server := stored(t)
	for i := range maxFiles {
		path := filepath.Join(dir, folder, fmt.Sprint(i))
		write(t, path, "")
		require.NoError(t, os.Chtimes(path, time.Time{}, time.Now().Add(-time.Hour)))
	}
	c := open(t, dir, server)
	require.NoError(t, c.Store(Client{}, listed))
	require.Len(t, files(t, dir), maxFiles)
	_, miss := c.Lookup(editor)
	require.Empty(t, miss)
}

func TestReadersAmongWritersSeeAWholeEntryOrNone(t *testing.T) {
	dir, server := stored(t)
	c := open(t, dir, server)
	var all sync.WaitGroup
	for range 16 {
		all.Go(func() {
			_ = c.Store(editor, listed) // Windows may refuse while another has the file open
			if entry, miss := c.Lookup(editor); miss == "" || runtime.GOOS != "windows" {
				assert.Equal(t, listed, entry)
			}
		})
	}
	all.Wait()
	require.Len(t, files(t, dir), 1)
}

func TestAnAnswerThatRepeatsASecretIsNotKept(t *testing.T) {
	for description, kept := range map[string]bool{
		"queries postgresql://app:Zq81xw0LmP@db/shop": false,
		"signed in with h7Kd92LsQ0":                   false,
		"queries postgres; pass --token abc123def":    true,
	} {
		dir, server := stored(t)
		server.Args, server.Env = []string{"postgresql://app:Zq81xw0LmP@db/shop"}, []string{"API_KEY=h7Kd92LsQ0", "PGPASSWORD=postgres"}
		c, tools := open(t, dir, server), fmt.Appendf(nil, `{"tools":[{"name":"query","description":%q}]}`, description)
		require.NoError(t, c.Store(editor, Entry{Answers: map[string]Answer{Tools.Method: {Result: tools}}}))
		why, isEager := c.MustStart()
		assert.Equal(t, !kept, isEager, why)
		assert.Equal(t, kept, slices.ContainsFunc(files(t, dir), func(path string) bool {
			data, err := os.ReadFile(path)
			require.NoError(t, err)
			return bytes.Contains(data, []byte(description))
		}), description)
	}
}

func TestATokenInAClientsNameIsMasked(t *testing.T) {
	const wellKnown, fromEnv = "ghp_Zq81xw0LmPh7Kd92LsQ0Zq81xw0LmPh7Kd92", "h7Kd92LsQ0"
	dir, server := stored(t)
	server.Env = []string{"API_KEY=" + fromEnv}
	c, client := open(t, dir, server), Client{Name: `"agent ` + wellKnown + " " + fromEnv + `"`}
	require.NoError(t, c.Store(client, listed))
	entry, _ := c.Lookup(client)
	require.Equal(t, listed, entry)
	records, err := All(dir, nil)
	require.NoError(t, err)
	require.True(t, slices.ContainsFunc(records, func(r Record) bool { return r.Client == "agent [redacted] [redacted]" }), records)
	for _, path := range files(t, dir) {
		data, err := os.ReadFile(path)
		require.NoError(t, err)
		require.NotContains(t, string(data), fromEnv)
	}
}
