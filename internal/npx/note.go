package npx

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/mcplc/mcplc/internal/codec"
	"github.com/mcplc/mcplc/internal/statedir"
)

const (
	// folder is in the state directory, and all in it can be deleted.
	folder = "npx"
	// keepFor is how long a file in it stays unwritten before it is removed.
	keepFor = 30 * 24 * time.Hour
	// maxFile bounds a note, and what is read of a manifest or of npm's settings.
	maxFile = 4 << 20
)

// note is an answer on disk. Its file begins with a keyed hash of its name and the rest, so one
// that is damaged, or was written for another question or state directory, is never believed.
type note struct {
	Answer answer
	// Sealed holds the additions, encrypted with a key that is made of the circumstances. So it opens
	// only while those last, and only for somebody who has the settings that its secrets came from.
	Sealed []byte
}

// notes is the folder, as it is seen for one question.
type notes struct {
	question
	stateDir string
	key      []byte
}

func openNotes(stateDir string, s Server) (notes, error) {
	q, err := s.understand()
	if err != nil {
		return notes{}, err
	}
	key := content(filepath.Join(stateDir, statedir.KeyFile))
	if key == "" {
		return notes{}, errors.New("the state directory has no key")
	}
	return notes{q, stateDir, []byte(key)}, nil
}

func (n notes) hash(parts ...string) []byte {
	mac := hmac.New(sha256.New, n.key)
	for _, part := range parts {
		fmt.Fprintf(mac, "%d:%s", len(part), part)
	}
	return mac.Sum(nil)
}

// path names a file of a kind by what it is about.
func (n notes) path(kind string, about ...string) string {
	return filepath.Join(n.stateDir, folder, hex.EncodeToString(n.hash(about...)[:12])+"."+kind)
}

// identity is the whole question. Of the environment, it has what npm reads or sets.
func (n notes) identity() []string {
	others := strings.Fields("HOME PREFIX DESTDIR CI COLOR NO_COLOR EDITOR VISUAL INIT_CWD NODE NODE_ENV NODE_OPTIONS NO_PROXY")
	env := slices.DeleteFunc(slices.Clone(n.server.Env), func(entry string) bool {
		name, _, _ := strings.Cut(strings.ToUpper(entry), "=")
		return !strings.HasPrefix(name, "NPM_") && !slices.Contains(others, name)
	})
	slices.Sort(env)
	return slices.Concat([]string{n.dir, n.script, n.node, n.target}, n.flags, env)
}

func (n notes) notePath() string { return n.path("note", n.identity()...) }

// settings returns the text of npm's files of them, and the variables that those name.
func (n notes) settings(files []string) (parts []string) {
	for _, path := range files {
		text := content(path)
		parts = append(parts, text)
		for _, rest := range strings.Split(text, "${")[1:] {
			name, _, _ := strings.Cut(rest, "}")
			parts = append(parts, getenv(n.server.Env, strings.TrimSuffix(name, "?")))
		}
	}
	return parts
}

// failedFile holds the last failure of an install that went to the registry by the same way, and
// with the same credentials, as one would now.
func (n notes) failedFile() string {
	way := slices.DeleteFunc(slices.Clone(n.server.Env), func(entry string) bool {
		name, _, _ := strings.Cut(strings.ToUpper(entry), "=")
		return !strings.HasSuffix(name, "PROXY") && !strings.HasPrefix(name, "NODE_") && !strings.HasPrefix(name, "SSL_")
	})
	slices.Sort(way)
	return n.path("failed", slices.Concat(n.identity(), n.settings(n.usualConfigs()), way)...)
}

// sealer returns the cipher of the present circumstances.
func (n notes) sealer(a answer) cipher.AEAD {
	parts := slices.Concat(n.identity(), []string{"seal"}, n.settings(a.Settings))
	for _, path := range a.Watched {
		parts = append(parts, state(path))
	}
	block, _ := aes.NewCipher(n.hash(parts...))    // the key has the right size
	aead, _ := cipher.NewGCMWithRandomNonce(block) // and the cipher is AES
	return aead
}

// state describes a file. A manifest counts by its text, since npx repeats some of that.
func state(path string) string {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return "none"
	case info.IsDir():
		return "folder"
	case filepath.Base(path) == "package.json":
		return content(path)
	}
	return fmt.Sprint(realPath(path), info.Size(), info.Mode(), info.ModTime().UnixNano())
}

func (n notes) save(a answer, added additions) error {
	secret, _ := codec.Marshal(added) // these are plain values
	data, _ := codec.Marshal(note{a, n.sealer(a).Seal(nil, nil, secret, nil)})
	path := n.notePath()
	return statedir.WriteFile(path, append(n.hash(filepath.Base(path), string(data)), data...))
}

// load returns the last answer, which may no longer hold.
func (n notes) load() (found note, ok bool) {
	path := n.notePath()
	data := content(path)
	if len(data) < sha256.Size {
		return note{}, false
	}
	sum, data := data[:sha256.Size], data[sha256.Size:]
	ok = hmac.Equal([]byte(sum), n.hash(filepath.Base(path), data)) && codec.Unmarshal([]byte(data), &found) == nil
	return found, ok
}

// current returns the answer that npx would give now, if that is known.
func (n notes) current() (a answer, added additions, ok bool) {
	found, ok := n.load()
	if !ok || exists(n.fetchedMark(found.Answer)) || exists(n.damagedMark(found.Answer)) {
		return a, added, false
	}
	secret, err := n.sealer(found.Answer).Open(nil, nil, found.Sealed, nil)
	ok = err == nil && codec.Unmarshal(secret, &added) == nil
	return found.Answer, added, ok
}

// Marks are empty files about an installed package, which the servers of all directories share.

// checkedMark has the time at which the registry was last asked. It is also the lock for that.
func (n notes) checkedMark(a answer) string {
	return n.path("checked", append([]string{a.Folder}, n.packages...)...)
}

// fetchedMark says that a later release waits in npm's cache.
func (n notes) fetchedMark(a answer) string {
	return n.path("fetched", append([]string{a.Folder, a.Version}, n.packages...)...)
}

// damagedMark says that the copy has lost a file, and is to be installed again.
func (n notes) damagedMark(a answer) string { return n.path("damaged", a.Copy, a.Version) }

// repairedMark says that the copy was installed again, and has not worked since.
func (n notes) repairedMark(a answer) string { return n.path("repaired", a.Copy, a.Version) }

func touch(path string) {
	_ = os.WriteFile(path, nil, 0o600) // at worst something is done once more
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// written returns when a file was, or the zero time.
func written(path string) time.Time {
	info, err := os.Stat(path)
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}

// content returns the beginning of a regular file, or "".
func content(path string) string {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	data, _ := io.ReadAll(io.LimitReader(file, maxFile))
	return string(data)
}

// sweep removes old files, and the work of a helper that was killed.
func (n notes) sweep() {
	dir := filepath.Join(n.stateDir, folder)
	entries, _ := os.ReadDir(dir) // then there is nothing to remove
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		if age := time.Since(written(path)); age > keepFor || entry.IsDir() && age > 2*jobLimit {
			_ = os.RemoveAll(path) // the next sweep tries again
		}
	}
}

// Installed returns the folder of the package that npx has last chosen for a server, or "", and
// whether the next start will replace that by a later release.
func Installed(stateDir string, s Server) (folder string, outdated bool) {
	n, err := openNotes(stateDir, s)
	if err != nil {
		return "", false
	}
	found, ok := n.load()
	return found.Answer.Folder, ok && exists(n.fetchedMark(found.Answer))
}

// Obstacle is [Server.Check], and also knows what has come of asking npx.
func Obstacle(stateDir string, s Server) error {
	if n, err := openNotes(stateDir, s); err == nil {
		if a, _, ok := n.current(); ok && a.Unusable != "" {
			return errors.New(a.Unusable)
		}
	}
	return s.Check()
}
