// Package catalogue keeps what servers have answered to a handshake and to requests for
// their lists, so that a later session can do without a start. It is a cache: whatever is
// wrong with a file, it is a miss.
package catalogue

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"
)

// maxClients bounds the kinds of client that one server has entries for in the same circumstances.
const maxClients = 32

// Reasons for a miss.
const (
	runsFromStart = "it runs from the start, as "
	damaged       = "its catalogue entry is damaged"
	expired       = "its catalogue entry is over a week old"
	failed        = "its last start failed"
	outdated      = "another start of it failed or gave other answers"
)

// Catalogue is the entries of one server in its present circumstances. It is safe for concurrent use.
type Catalogue struct {
	dir    string
	server Server
	widens bool

	mu   sync.Mutex
	seen survey
	// own are the sources that do not count, and reviewed is set once they are those of this start.
	own      []uint64
	reviewed bool
}

// entries is the file of one server in one set of circumstances.
type entries struct {
	Name, Scope, Dir string
	// Parts has a hash of each circumstance, to name the cause of a miss.
	Parts parts
	// Eager and Activity are the verdict of the latest start, and hold for every client.
	Eager    string
	Activity Activity
	Entries  []stored // newest first
}

// stored is an [Entry] whose answers are in files of their own.
type stored struct {
	// Key identifies the kind of client. The name in Client is masked.
	Key, Client, ClientHash string
	Parts                   parts
	Learned                 time.Time
	Entry                   Entry
	Answers                 map[string]reference
	// Eager says why the server had to run from the start, and Dropped why the entry is not believed.
	Eager, Dropped string
}

// reference leads to an answer. When a server stops giving an answer, a new mark is put in one of
// the files in Changes, which drops every entry that was stored with the old Marks.
type reference struct {
	File string
	// Changes are the file that is about this server, and the one about all servers if there is one.
	Changes []string
	Marks   []byte
}

// Open returns a server's catalogue in a state directory. It fails if the command does not exist.
func Open(stateDir string, server Server) (*Catalogue, error) {
	c := &Catalogue{dir: stateDir, server: server}
	if err := c.Refresh(); err != nil {
		return nil, err
	}
	return c, nil
}

// Refresh looks at the circumstances again. It belongs before each start that does not follow [Open]
// at once, so that the answers are stored under the code that gave them.
func (c *Catalogue) Refresh() error {
	seen, err := c.server.survey(c.dir)
	if err != nil {
		return err
	}
	var facts Facts
	if len(seen.sources) > 0 {
		d := openDisk(c.dir)
		facts, _ = load[Facts](d, c.factsFile(d))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.seen, c.own, c.reviewed = seen, facts.Own, false
	return nil
}

// review finds out, once for each start, which of its sources the server writes itself.
func (c *Catalogue) review(facts *Facts) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.reviewed {
		return
	}
	c.reviewed = true
	now, err := c.server.survey(c.dir)
	if err != nil || now.unknown != "" || c.seen.unknown != "" {
		return
	}
	facts.Written, facts.Own = written(c.seen.sources, now.sources, facts.Written)
	c.own = facts.Own
	if len(c.seen.packages) == 0 { // a runner such as npx installs during the first start
		c.seen.packages = now.packages
	}
}

// key returns the file of the present circumstances, and what those are.
func (c *Catalogue) key(d *disk) (file string, all parts) {
	c.mu.Lock()
	defer c.mu.Unlock()
	all = c.seen.withCode(c.own)
	return d.name(entriesFolder, c.factsFile(d)+d.hashAll(all)), all
}

func (c *Catalogue) entries(d *disk) entries {
	file, _ := c.key(d)
	found, _ := load[entries](d, file)
	return found
}

func clientKey(d *disk, client Client) string {
	p := client.parts()
	p["the client's name"] = client.Name
	return d.hashAll(p)
}

func (e entries) index(key string) int {
	return slices.IndexFunc(e.Entries, func(s stored) bool { return s.Key == key })
}

// eager says why the server runs from the start, or returns "".
func (e entries) eager() string {
	if e.Eager == "" || len(e.Entries) == 0 || e.Entries[0].expired() {
		return ""
	}
	return runsFromStart + e.Eager
}

func (s stored) expired() bool { return time.Since(s.Learned).Abs() >= maxAge }

// doubt says why an entry is no longer believed, or returns "".
func (s stored) doubt(d *disk) string {
	if s.expired() {
		return expired
	} else if s.Dropped != "" {
		return s.Dropped
	}
	for _, r := range s.Answers {
		if !bytes.Equal(r.Marks, d.marks(r.Changes)) {
			return outdated
		}
	}
	return ""
}

func (d *disk) marks(files []string) (marks []byte) {
	for _, file := range files {
		marks = append(marks, d.bytes(file)...)
	}
	return marks
}

// entry reads the answers. Known holds those that were read before, by file.
func (s stored) entry(d *disk, known map[string]Answer) (Entry, bool) {
	entry := s.Entry
	entry.Learned, entry.Answers = s.Learned, map[string]Answer{}
	for method, r := range s.Answers {
		answer, ok := known[r.File]
		if !ok {
			answer, ok = load[Answer](d, r.File)
		}
		if !ok {
			return Entry{}, false
		}
		entry.Answers[method], known[r.File] = answer, answer
	}
	return entry, true
}

// MustStart says why the server cannot wait for a client's first request, or returns "".
// It is eager if its last start showed that it has to run.
func (c *Catalogue) MustStart() (why string, isEager bool) {
	d := openDisk(c.dir)
	found := c.near(d, func(e entries) bool {
		return slices.ContainsFunc(e.Entries, func(s stored) bool { return s.doubt(d) == "" })
	})
	if eager := found.eager(); eager != "" {
		return eager, true
	}
	for _, s := range found.Entries {
		doubt := s.doubt(d)
		if doubt == "" {
			return "", false
		}
		why = cmp.Or(why, doubt)
	}
	if why == "" {
		why = c.difference(d, nil)
	}
	return why, false
}

// Lookup returns the entry for a client, or else says why there is none.
func (c *Catalogue) Lookup(client Client) (entry Entry, miss string) {
	d := openDisk(c.dir)
	key := clientKey(d, client)
	found := c.near(d, func(e entries) bool {
		i := e.index(key)
		return i >= 0 && e.Entries[i].doubt(d) == ""
	})
	i := found.index(key)
	switch {
	case found.eager() != "":
		return Entry{}, found.eager()
	case i < 0:
		return Entry{}, c.difference(d, &client)
	case found.Entries[i].Eager != "":
		return Entry{}, runsFromStart + found.Entries[i].Eager
	}
	if doubt := found.Entries[i].doubt(d); doubt != "" {
		return Entry{}, doubt
	}
	entry, ok := found.Entries[i].entry(d, map[string]Answer{})
	if !ok {
		return Entry{}, damaged
	}
	return entry, ""
}

// previous returns what the next start of an eager server is to be compared with.
func (c *Catalogue) previous(client Client) (entry Entry) {
	d := openDisk(c.dir)
	found := c.entries(d)
	if i := found.index(clientKey(d, client)); i >= 0 && found.Entries[i].Eager != "" {
		entry, _ = found.Entries[i].entry(d, map[string]Answer{})
	}
	entry.Activity = found.Activity
	return entry
}

// Verdict says why a server that has shown this must run from the start, or returns "".
func (c *Catalogue) Verdict(entry Entry) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return cmp.Or(c.server.unfit(entry), c.seen.unknown, entry.Eager())
}

// unfit says why an entry's answers cannot be stored, or returns "". One with a secret of the
// server's cannot be served with a mask either.
func (s Server) unfit(entry Entry) string {
	secrets := s.secrets()
	for _, answer := range entry.Answers {
		if len(answer.Result) > MaxList {
			return ErrTooLong.Error()
		} else if secrets.Repeats(string(answer.Result)) || secrets.Repeats(string(answer.Error)) {
			return "its answers repeat a secret of its environment or arguments"
		}
	}
	return ""
}

// Store writes a client's entry with its [Catalogue.Verdict], and drops every entry that gave an
// answer which this one replaces.
func (c *Catalogue) Store(client Client, entry Entry) error {
	return c.store(client, entry, c.Verdict(entry))
}

func (c *Catalogue) store(client Client, entry Entry, eager string) error {
	d, secrets := openDisk(c.dir), c.server.secrets()
	if len(d.key) == 0 {
		return errNoKey
	}
	c.mu.Lock()
	dir := c.seen.dir
	c.mu.Unlock()
	if eager != "" && c.server.unfit(entry) != "" {
		entry.Answers = nil
	}
	fresh := stored{
		Key: clientKey(d, client), Client: secrets.Text(strings.Trim(client.Name, `"`)), ClientHash: d.hash(client.Name),
		Parts: d.hashEach(client.parts()), Learned: time.Now(), Entry: entry, Answers: map[string]reference{}, Eager: eager,
	}
	fresh.Entry.Answers = nil
	for method, answer := range entry.Answers {
		r, err := c.saveAnswer(d, method, answer)
		if err != nil {
			c.drop(d, damaged)
			return err
		}
		fresh.Answers[method] = r
	}
	return c.updateFacts(d, func(facts *Facts) error {
		found := c.entries(d)
		if i := found.index(fresh.Key); i >= 0 {
			if err := found.Entries[i].retire(d, fresh); err != nil {
				return err
			}
		}
		c.review(facts)
		file, all := c.key(d)
		found, _ = load[entries](d, file)
		found.Name, found.Scope, found.Dir, found.Parts = c.server.Name, c.server.Scope, secrets.Text(dir), d.hashEach(all)
		if eager != "" || entry.Answers[Tools.Method].Result != nil { // the answer to a probe alone lifts no verdict
			found.Eager, found.Activity = eager, entry.Activity
		}
		if c.widens {
			facts.weigh(d, found.Parts, fresh)
		}
		found.put(d, fresh)
		facts.remember(recent{file, fresh.ClientHash})
		err := save(d, file, found)
		found.keep(d, file)
		return err
	})
}

func (c *Catalogue) saveAnswer(d *disk, method string, answer Answer) (reference, error) {
	r := reference{File: d.name(answersFolder, fmt.Sprint(len(answer.Result)), answer.Result, answer.Error)}
	meaning, distinctive := meaningOf(method, answer)
	r.Changes = []string{d.name(changesFolder, c.factsFile(d)+method, meaning)}
	if distinctive {
		r.Changes = append(r.Changes, d.name(changesFolder, method, meaning))
	}
	r.Marks = d.marks(r.Changes)
	if _, ok := load[Answer](d, r.File); ok {
		return r, nil
	}
	return r, save(d, r.File, answer)
}

// retire drops the entries that gave an answer of s which its successor does not give.
func (s stored) retire(d *disk, successor stored) (err error) {
	for method, old := range s.Answers {
		now, answered := successor.Answers[method]
		// If the marks differ, this change is known, and others may have confirmed the answer since.
		if answered && now.Changes[0] != old.Changes[0] && bytes.Equal(old.Marks, d.marks(old.Changes)) {
			err = errors.Join(err, save(d, old.Changes[len(old.Changes)-1], rand.Text()))
		}
	}
	return err
}

// put makes an entry the newest. It settles the doubts about the others, since the file may now
// outlast the marks that raised them.
func (e *entries) put(d *disk, fresh stored) {
	all := []stored{fresh}
	for _, s := range e.Entries {
		s.Dropped = s.doubt(d)
		if s.Dropped != "" {
			s.Answers = nil
		}
		if s.Key != fresh.Key && len(all) < maxClients {
			all = append(all, s)
		}
	}
	e.Entries = all
}

// keep sees to it that what the entries refer to is swept after their own file.
func (e entries) keep(d *disk, file string) {
	info, err := os.Lstat(d.path(file))
	if err != nil {
		return
	}
	for _, s := range e.Entries {
		for _, r := range s.Answers {
			for _, name := range append([]string{r.File}, r.Changes...) {
				d.touch(name, info.ModTime())
			}
		}
	}
}

// Drop takes in that the server has failed to start. That counts for its present circumstances, and
// for its other entries in this scope that gave the same answers.
func (c *Catalogue) Drop() { c.drop(openDisk(c.dir), failed) }

// Forget removes the entries of the present circumstances, as for a server that is replaced.
func (c *Catalogue) Forget() {
	d := openDisk(c.dir)
	file, _ := c.key(d)
	_ = os.Remove(d.path(file)) // there may be none
}

func (c *Catalogue) drop(d *disk, why string) {
	file, _ := c.key(d)
	if !exists(d.path(file)) {
		return
	}
	err := c.updateFacts(d, func(*Facts) error {
		found, _ := load[entries](d, file)
		valid := slices.DeleteFunc(slices.Clone(found.Entries), func(s stored) bool { return s.doubt(d) != "" })
		for _, s := range valid {
			if r, ok := s.Answers[Tools.Method]; ok && s.Eager == "" {
				_ = save(d, r.Changes[0], rand.Text()) // then the others find out for themselves
			}
		}
		for i := range found.Entries {
			found.Entries[i].Dropped, found.Entries[i].Answers = why, nil
		}
		return save(d, file, found)
	})
	if err != nil {
		_ = os.Remove(d.path(file)) // that works on a full disk too
	}
}
