package proc

import (
	"bytes"
	"errors"
	"strings"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/platform/internal/tree"
)

// .ci/portable adds this file to the package. It gives Linux the table that macOS has: pids and
// streams, but no pidfd, subreaper, cgroup or list of connections.

var Table tree.Table = likeMac{newBare(linuxSource{linuxTable}, silent{}), linuxTable}

var linuxTable = newLinux()

type likeMac struct {
	*bare
	tree.Plumber
}

func BoxName(events.InstanceID) string { return "" }

type linuxSource struct{ *linux }

func (s linuxSource) Read(pid int) (tree.Info, error) {
	p, err := tree.Lookup(s.linux, pid)
	p.Inode, p.Waited = 0, 0
	return p, err
}

func (s linuxSource) List() ([]tree.Info, error) {
	census, err := s.Scan()
	if err != nil {
		return nil, err
	}
	return census.All(), nil
}

func (linuxSource) Environ(pid int) []string {
	return strings.Split(string(bytes.TrimRight(readWhole(procPath(pid, "environ")), "\x00")), "\x00")
}

type silent struct{}

func (silent) Notify(int, Note, chan<- struct{}) (func(), error) { return nil, errors.ErrUnsupported }
