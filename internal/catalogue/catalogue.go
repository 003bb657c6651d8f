// Package catalogue keeps what servers have answered to a handshake and to requests for
// their lists, so that a later session can do without a start. It is a cache: whatever is
// wrong with a file, it is a miss.
package catalogue

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/mcplc/mcplc/internal/codec"
	"github.com/mcplc/mcplc/internal/redact"
	"github.com/mcplc/mcplc/internal/statedir"
)

const (
	folder = "catalogue"
	// format is raised when a file of another version could be misread.
	format = "1"
	// maxAge is how long an entry is believed after its server last confirmed it.
	maxAge = 7 * 24 * time.Hour
	// Beyond either bound the oldest files go.
	maxFiles, maxBytes = 512, 128 << 20
	// eager stands in a file's name in place of the client.
	eager = "eager"
)

// Catalogue is the entries of one server. A file is named SERVER-CIRCUMSTANCES-CLIENT, each a
// keyed hash, and holds a keyed checksum and a [Record].
type Catalogue struct {
	dir    string
	server Server
	parts  parts
}

// Record is what a file holds.
type Record struct {
	Name, Scope, Client string
	Learned             time.Time
	// Eager, if set, says why the server runs from the start. There is no Entry then.
	Eager string
	Entry Entry
	// Parts has a keyed hash of each thing that the entry depends on, to name the cause of a miss.
	Parts map[string]string
}

// Open returns a server's catalogue in a state directory. It fails if the command does not exist.
func Open(stateDir string, server Server) (*Catalogue, error) {
	parts, err := server.parts()
	if err != nil {
		return nil, err
	}
	return &Catalogue{dir: stateDir, server: server, parts: parts}, nil
}

// shelf is the catalogue's folder, with the state directory's key. That is empty before the
// first start, and then nothing is found.
type shelf struct {
	dir string
	key []byte
}

func openShelf(stateDir string) shelf {
	key, _ := os.ReadFile(filepath.Join(stateDir, statedir.KeyFile))
	return shelf{filepath.Join(stateDir, folder), key}
}

func (s shelf) sum(label string, data []byte) []byte {
	mac := hmac.New(sha256.New, s.key)
	mac.Write([]byte(format + "\x00" + label + "\x00"))
	mac.Write(data)
	return mac.Sum(nil)
}

func (s shelf) hash(text string) string { return hex.EncodeToString(s.sum("", []byte(text))[:8]) }

// hashParts makes no copy of the environment, which every dormant wrapper would keep as garbage.
func (s shelf) hashParts(p parts) string {
	mac := hmac.New(sha256.New, s.key)
	for _, name := range slices.Sorted(maps.Keys(p)) {
		fmt.Fprintf(mac, "%q%q", name, p[name])
	}
	return hex.EncodeToString(mac.Sum(nil)[:8])
}

// files lists those whose names begin with prefix, newest first.
func (s shelf) files(prefix string) (found []fs.FileInfo) {
	entries, _ := os.ReadDir(s.dir)
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), prefix) {
			continue
		}
		if info, err := entry.Info(); err == nil {
			found = append(found, info)
		}
	}
	slices.SortFunc(found, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	return found
}

func (s shelf) read(name string) (r Record, ok bool) {
	path := filepath.Join(s.dir, name)
	if info, err := os.Lstat(path); err != nil || !info.Mode().IsRegular() || info.Size() > maxBytes || len(s.key) == 0 {
		return r, false
	}
	data, _ := os.ReadFile(path)
	if len(data) < sha256.Size || !hmac.Equal(data[:sha256.Size], s.sum(name, data[sha256.Size:])) {
		return r, false
	}
	ok = codec.Unmarshal(data[sha256.Size:], &r) == nil && time.Since(r.Learned).Abs() < maxAge
	return r, ok
}

func (s shelf) write(name string, r Record) error {
	data, err := codec.Marshal(r)
	if err != nil {
		return err
	} else if len(s.key) == 0 {
		return errors.New("the state directory has no key")
	}
	_ = os.Mkdir(s.dir, 0o700) // the write says what is wrong
	if err := statedir.WriteFile(filepath.Join(s.dir, name), slices.Concat(s.sum(name, data), data)); err != nil {
		return err
	}
	var size int64
	for i, file := range s.files("") {
		size += file.Size()
		if i >= maxFiles || size > maxBytes || time.Since(file.ModTime()) > maxAge {
			_ = os.Remove(filepath.Join(s.dir, file.Name())) // the next write tries again
		}
	}
	return nil
}

// names returns the shelf, and how the files begin of the server and of its present circumstances.
func (c *Catalogue) names() (s shelf, server, here string) {
	s = openShelf(c.dir)
	server = s.hash(fmt.Sprintf("%q %q", c.server.Scope, c.server.Name)) + "-"
	return s, server, server + s.hashParts(c.parts) + "-"
}

// MustStart says why the server cannot wait for a client's first request, or returns "".
// It is eager if that will be so every time.
func (c *Catalogue) MustStart() (why string, isEager bool) {
	s, _, here := c.names()
	if r, ok := s.read(here + eager); ok {
		return "it runs from the start, as " + r.Eager, true
	}
	if slices.ContainsFunc(s.files(here), func(file fs.FileInfo) bool { _, ok := s.read(file.Name()); return ok }) {
		return "", false
	}
	return c.miss(c.parts), false
}

// Lookup returns the entry for a client, or else says why there is none.
func (c *Catalogue) Lookup(client Client) (entry Entry, miss string) {
	s, _, here := c.names()
	if r, ok := s.read(here + s.hashParts(client.parts())); ok {
		return r.Entry, ""
	}
	return Entry{}, c.miss(c.with(client))
}

func (c *Catalogue) with(client Client) parts {
	all := client.parts()
	maps.Copy(all, c.parts)
	return all
}

// miss names what differs from the nearest of the server's latest entries.
func (c *Catalogue) miss(wanted parts) string {
	const looked, named = 8, 3
	s, server, _ := c.names()
	files, ofClient := s.files(server), Client{}.parts()
	var nearest []string
	for _, file := range files[:min(len(files), looked)] {
		r, ok := s.read(file.Name())
		if !ok {
			continue
		}
		var differ []string
		for part, value := range wanted {
			if r.Parts[part] != s.hash(value) {
				differ = append(differ, part)
			}
		}
		for part := range r.Parts {
			_, isWanted := wanted[part]
			if _, isClients := ofClient[part]; !isWanted && !isClients {
				differ = append(differ, part)
			}
		}
		if nearest == nil || differ != nil && len(differ) < len(nearest) {
			nearest = differ
		}
	}
	if nearest == nil {
		return "it is not in the catalogue"
	}
	slices.Sort(nearest)
	if len(nearest) > named {
		nearest = append(nearest[:named], fmt.Sprint("and ", len(nearest)-named, " more"))
	}
	return "its catalogue entry differs in " + strings.Join(nearest, ", ")
}

// Store writes a client's entry. One with a secret of the server's can be neither stored
// nor served with a mask, so that server becomes eager.
func (c *Catalogue) Store(client Client, entry Entry) error {
	secrets := c.secrets()
	for _, answer := range entry.Answers {
		if secrets.Repeats(string(answer.Result)) || secrets.Repeats(string(answer.Error)) {
			return c.StoreEager(client, "its answers repeat a secret of its environment or arguments")
		}
	}
	s, _, here := c.names()
	return s.write(here+s.hashParts(client.parts()), c.record(s, client, Record{Entry: entry}))
}

// StoreEager writes that the server must run from the start, for every client.
func (c *Catalogue) StoreEager(client Client, why string) error {
	c.Drop()
	s, _, here := c.names()
	return s.write(here+eager, c.record(s, client, Record{Eager: why}))
}

func (c *Catalogue) secrets() *redact.Redactor {
	return redact.New(c.server.Env, slices.Concat([]string{c.server.Command}, c.server.Args))
}

func (c *Catalogue) record(s shelf, client Client, r Record) Record {
	r.Name, r.Scope, r.Client = c.server.Name, c.server.Scope, c.secrets().Text(strings.Trim(client.Name, `"`))
	r.Learned, r.Parts = time.Now(), map[string]string{}
	for part, value := range c.with(client) {
		r.Parts[part] = s.hash(value)
	}
	return r
}

// Drop removes the entries of the server's present circumstances.
func (c *Catalogue) Drop() {
	s, _, here := c.names()
	for _, file := range s.files(here) {
		_ = os.Remove(filepath.Join(s.dir, file.Name())) // then the next start fails too, and tries again
	}
}

// All returns the records of a state directory, by name. It also removes those that remove
// accepts, which may be nil.
func All(stateDir string, remove func(Record) bool) (all []Record, err error) {
	s := openShelf(stateDir)
	for _, file := range s.files("") {
		r, ok := s.read(file.Name())
		if ok {
			all = append(all, r)
		}
		if ok && remove != nil && remove(r) {
			err = errors.Join(err, os.Remove(filepath.Join(s.dir, file.Name())))
		}
	}
	slices.SortStableFunc(all, func(a, b Record) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Scope, b.Scope)) })
	return all, err
}
