package proc

import (
	"github.com/mcplc/mcplc/internal/sys"
	"github.com/mcplc/mcplc/platform/internal/tree"
)

// withStreams is a table that is also a [tree.Plumber].
type withStreams struct{ *bare }

func (withStreams) Streams(pid int) (stdin, stdout tree.StreamID) {
	return tree.StreamID(sys.DescriptorOf(pid, 0).End), tree.StreamID(sys.DescriptorOf(pid, 1).End)
}

func (withStreams) Writers(pids []int) map[tree.StreamID][]int {
	writers := map[tree.StreamID][]int{}
	for _, pid := range pids {
		held, _ := sys.DescriptorsOf(pid) // another user's are unreadable
		for _, d := range held {
			if d.Writes {
				writers[tree.StreamID(d.Peer)] = append(writers[tree.StreamID(d.Peer)], pid)
			}
		}
	}
	return writers
}
