package keeper

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/codec"
	"github.com/mcplc/mcplc/platform/internal/proc"
	"github.com/mcplc/mcplc/platform/internal/tree"
)

const (
	// listName names the file in memory in which a keeper lists its shared back ends.
	listName = "mcplc-shared"
	// maxListSize bounds the reading of a list. A longer one is ignored.
	maxListSize = 1 << 20
	// searchInterval is the time between two searches of all processes for new lists.
	searchInterval = 5 * time.Second
)

// peers implements [tree.Peers]. A keeper cannot read the log, so keepers read each other's
// lists through /proc. Nothing is left of a list when its keeper has gone.
type peers struct {
	own       *os.File
	published []byte
	others    []*os.File
	searched  time.Time
}

// newPeers returns nil if the keeper can make no list. Every client then counts as a user.
func newPeers() tree.Peers {
	fd, err := unix.MemfdCreate(listName, unix.MFD_CLOEXEC)
	if err != nil {
		return nil
	}
	return &peers{own: os.NewFile(uintptr(fd), listName)}
}

func (p *peers) Publish(backEnds []events.Identity) {
	data, err := codec.Marshal(backEnds)
	if err == nil && !bytes.Equal(data, p.published) {
		p.published = data
		_, _ = p.own.WriteAt(data, 0) // a reader stops at the end of the value
	}
}

func (p *peers) BackEnds() (lists [][]events.Identity) {
	if time.Since(p.searched) >= searchInterval {
		p.search()
	}
	for _, file := range p.others {
		var list []events.Identity
		if err := codec.NewDecoder(io.NewSectionReader(file, 0, maxListSize)).Decode(&list); err == nil {
			lists = append(lists, list)
		}
	}
	return lists
}

// search opens the lists of this user's other keepers.
func (p *peers) search() {
	for _, file := range p.others {
		_ = file.Close() // it was only read
	}
	p.others, p.searched = nil, time.Now()
	census, err := proc.Table.Scan()
	if err != nil {
		return
	}
	for _, other := range census.All() {
		if other.Name != Name || other.PID == os.Getpid() {
			continue
		}
		file := openList(other.PID)
		if file != nil {
			p.others = append(p.others, file)
		}
	}
}

// openList returns a keeper's list, or nil if it has none or is another user's.
func openList(pid int) *os.File {
	paths, _ := filepath.Glob("/proc/" + strconv.Itoa(pid) + "/fd/*") // the pattern is well-formed
	for _, path := range paths {
		if link, _ := os.Readlink(path); link != "/memfd:"+listName+" (deleted)" {
			continue
		}
		file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
		if err != nil {
			return nil
		}
		if info, err := file.Stat(); err == nil && int(info.Sys().(*syscall.Stat_t).Uid) == os.Geteuid() {
			return file
		}
		_ = file.Close() // nothing was read
	}
	return nil
}
