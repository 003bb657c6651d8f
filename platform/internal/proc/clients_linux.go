package proc

import (
	"github.com/mcplc/mcplc/internal/sys"
	"github.com/mcplc/mcplc/platform/internal/tree"
)

// Accepted asks the kernel for its sockets only if one of the servers holds any.
func (*linux) Accepted(servers, others []int) ([]tree.Connection, error) {
	holders := map[sys.SocketInode][]int{}
	read := func(pids []int) error {
		for _, pid := range pids {
			held, err := sys.SocketsOf(pid)
			if err != nil {
				return err
			}
			for _, inode := range held {
				holders[inode] = append(holders[inode], pid)
			}
		}
		return nil
	}
	if err := read(servers); err != nil || len(holders) == 0 {
		return nil, err
	}
	if !sys.SeesPeers() {
		return acceptedFromAnyone(holders), nil
	}
	// The list comes last, so that a client that ends meanwhile does not pass for a stranger.
	if err := read(others); err != nil {
		return nil, err
	}
	all, err := sys.ListSockets()
	var found []tree.Connection
	for inode, pids := range holders {
		if s := all[inode]; s.Accepted && s.Peer != 0 {
			found = append(found, tree.Connection{Servers: pids, Clients: holders[s.Peer]})
		}
	}
	return found, err
}

// acceptedFromAnyone takes each client for a stranger, so that no back end is ended under one.
func acceptedFromAnyone(holders map[sys.SocketInode][]int) (found []tree.Connection) {
	accepted := sys.AcceptedSockets()
	for inode, pids := range holders {
		if accepted[inode] {
			found = append(found, tree.Connection{Servers: pids})
		}
	}
	return found
}
