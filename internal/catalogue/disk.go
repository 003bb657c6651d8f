package catalogue

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/mcplc/mcplc/internal/codec"
	"github.com/mcplc/mcplc/internal/statedir"
)

// Every file is found by a keyed hash of what it is about, so neither a lookup nor a store lists a
// folder. Nothing is synced: a file that a power cut has torn fails its checksum, and is a miss.
//
// The files that lie directly in the folder are those of format 1. Its programs remove no folder that
// has anything in it, and this one removes their files only once they have expired.
const (
	folder = "catalogue"
	// format is raised when a file of another version could be misread.
	format = "2"

	serversFolder = "servers" // the [Facts] of each name in each scope
	entriesFolder = "entries" // the [entries] of each server in each of its circumstances
	answersFolder = "answers" // each distinct [Answer]
	changesFolder = "changes" // a random mark for each answer that a server has stopped giving
	habitsFolder  = "habits"  // the [habit] of each client in each folder
	usageFile     = "usage/bytes"

	// maxAge is how long an entry is believed after its server last confirmed it.
	maxAge = 7 * 24 * time.Hour
	// Beyond maxBytes the oldest files go. A file counts in whole blocks.
	maxBytes, blockSize = 128 << 20, 4 << 10
	// lockLimit bounds the wait for another process's update, which takes microseconds unless it is suspended.
	lockLimit = time.Second
)

var errNoKey = errors.New("the state directory has no key")

// disk is the catalogue's folder, with the state directory's key. That is empty before the first
// start, and then nothing is found.
type disk struct {
	dir string
	key []byte
	// added is by how much its writes have grown the folder.
	added int64
}

func openDisk(stateDir string) *disk {
	key, _ := os.ReadFile(filepath.Join(stateDir, statedir.KeyFile))
	return &disk{dir: filepath.Join(stateDir, folder), key: key}
}

func (d *disk) path(name string) string { return filepath.Join(d.dir, name) }

func (d *disk) sum(label string, data ...[]byte) []byte {
	mac := hmac.New(sha256.New, d.key)
	mac.Write([]byte(format + "\x00" + label + "\x00"))
	for _, piece := range data {
		mac.Write(piece)
	}
	return mac.Sum(nil)
}

// name returns the file in a subfolder that is about the given things.
func (d *disk) name(subfolder, about string, data ...[]byte) string {
	return subfolder + "/" + hex.EncodeToString(d.sum(about, data...)[:16])
}

// hash is short, as it only serves to name the cause of a miss.
func (d *disk) hash(text string) string { return hex.EncodeToString(d.sum("", []byte(text))[:4]) }

func (d *disk) hashEach(p parts) parts {
	hashes := parts{}
	for name, value := range p {
		hashes[name] = d.hash(value)
	}
	return hashes
}

// hashAll makes no copy of the environment, which every dormant wrapper would keep as garbage.
func (d *disk) hashAll(p parts) string {
	mac := hmac.New(sha256.New, d.key)
	for _, name := range slices.Sorted(maps.Keys(p)) {
		fmt.Fprintf(mac, "%q%q", name, p[name])
	}
	return hex.EncodeToString(mac.Sum(nil)[:16])
}

func (d *disk) list(subfolder string) (names []string) {
	files, _ := os.ReadDir(d.path(subfolder))
	for _, file := range files {
		names = append(names, subfolder+"/"+file.Name())
	}
	return names
}

func (d *disk) bytes(name string) []byte {
	if info, err := os.Lstat(d.path(name)); err != nil || !info.Mode().IsRegular() || info.Size() > maxBytes {
		return nil
	}
	data, _ := os.ReadFile(d.path(name))
	return data
}

// A file holds a keyed checksum of its name and content, and then the content.
func encode[T any](d *disk, name string, value T) ([]byte, error) {
	data, err := codec.Marshal(value)
	return slices.Concat(d.sum(name, data), data), err
}

func decode[T any](d *disk, name string, data []byte) (value T, ok bool) {
	if len(d.key) == 0 || len(data) < sha256.Size || !hmac.Equal(data[:sha256.Size], d.sum(name, data[sha256.Size:])) {
		return value, false
	}
	ok = codec.Unmarshal(data[sha256.Size:], &value) == nil
	return value, ok
}

func load[T any](d *disk, name string) (T, bool) { return decode[T](d, name, d.bytes(name)) }

// save replaces a file, so that a reader finds the old one or the new one.
func save[T any](d *disk, name string, value T) error {
	data, err := encode(d, name, value)
	if err != nil {
		return err
	}
	path := d.path(name)
	_ = os.MkdirAll(filepath.Dir(path), 0o700) // the write says what is wrong
	temp, err := os.CreateTemp(filepath.Dir(path), "*.tmp")
	if err != nil {
		return err
	}
	_, err = temp.Write(data)
	err = errors.Join(err, temp.Close())
	if old, missing := os.Lstat(path); missing == nil {
		d.added -= blocks(old.Size())
	}
	d.added += blocks(int64(len(data)))
	if err == nil {
		err = statedir.Rename(temp.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(temp.Name()))
	}
	return nil
}

// update changes a small file in place and under its lock. A damaged one starts afresh.
func update[T any](d *disk, name string, change func(*T) error) error {
	if len(d.key) == 0 {
		return errNoKey
	}
	_ = os.MkdirAll(filepath.Dir(d.path(name)), 0o700) // the lock says what is wrong
	if info, err := os.Lstat(d.path(name)); err == nil && !info.Mode().IsRegular() {
		_ = os.Remove(d.path(name)) // a pipe would block the read
	}
	lock, err := statedir.TryLock(d.path(name))
	if errors.Is(err, statedir.ErrLockHeld) {
		ctx, cancel := context.WithTimeout(context.Background(), lockLimit)
		defer cancel()
		lock, err = statedir.AcquireLock(ctx, d.path(name))
	}
	if err != nil {
		return err
	}
	defer lock.Unlock() //nolint:errcheck // closing releases it in any case
	old, _ := io.ReadAll(io.LimitReader(lock.File(), maxBytes))
	value, _ := decode[T](d, name, old)
	if err := change(&value); err != nil {
		return err
	}
	data, err := encode(d, name, value)
	if err != nil {
		return err
	}
	d.added += blocks(int64(len(data))) - blocks(int64(len(old)))
	_, err = lock.File().WriteAt(data, 0)
	if err == nil && len(data) < len(old) {
		err = lock.File().Truncate(int64(len(data)))
	}
	return err
}

// touch makes a file the last to be swept.
func (d *disk) touch(name string, when time.Time) {
	_ = os.Chtimes(d.path(name), time.Time{}, when) // then it goes early, which is a miss
}

func blocks(size int64) int64 { return (size + blockSize - 1) / blockSize * blockSize }

// usage is a running total of the folder's size, and when that was last measured.
type usage struct {
	Bytes    int64
	Measured time.Time
}

// account adds what was written to the total. Only when that passes the limit, or once a day, is
// the folder listed. An eighth is freed then, so that the cost is spread over many stores.
func (d *disk) account(limit int64) {
	if d.added == 0 {
		return
	}
	_ = update(d, usageFile, func(u *usage) error { // the next day's measurement makes up for it
		u.Bytes += d.added
		if u.Bytes > limit || time.Since(u.Measured).Abs() > 24*time.Hour {
			*u = usage{d.sweep(limit - limit/8), time.Now()}
		}
		return nil
	})
	d.added = 0
}

// sweep removes what has expired, and the oldest files beyond a size. It returns the size of the rest.
func (d *disk) sweep(limit int64) (size int64) {
	type file struct {
		name string
		fs.FileInfo
	}
	var files []file
	for _, subfolder := range []string{".", serversFolder, entriesFolder, answersFolder, changesFolder, habitsFolder} {
		for _, name := range d.list(subfolder) {
			info, err := os.Lstat(d.path(name))
			switch {
			case err != nil || info.IsDir():
			case time.Since(info.ModTime()) > maxAge:
				_ = os.Remove(d.path(name)) // the next sweep tries again
			case subfolder != ".":
				files = append(files, file{name, info})
			}
		}
	}
	slices.SortStableFunc(files, func(a, b file) int { return a.ModTime().Compare(b.ModTime()) })
	for _, f := range files {
		size += blocks(f.Size())
	}
	for _, f := range files {
		if size <= limit {
			break
		}
		if err := os.Remove(d.path(f.name)); err == nil {
			size -= blocks(f.Size())
		}
	}
	return size
}
