package doctor

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/mcplc/mcplc/internal/sys"
	"github.com/mcplc/mcplc/platform"
)

// errUnsupported says why no leak is ever listed on a system. It is nil on Linux.
var errUnsupported error

// The evidence is always the kernel's own count of a stream's other end. A search of /proc
// for its holder would miss another user's process, a hidden one, one in another PID
// namespace, and a descriptor on its way through a socket.

func procPath(pid int, name string) string { return "/proc/" + strconv.Itoa(pid) + "/" + name }

func ownedByUser(pid int) bool {
	var st unix.Stat_t
	return unix.Stat(procPath(pid, ""), &st) == nil && int(st.Uid) == os.Geteuid()
}

func workDir(pid int) string { return procPath(pid, "cwd") }

// abandonedEvidence returns the evidence that nobody can talk to a tree any more, or why there is none.
func abandonedEvidence(leader int, members platform.Members) (evidence string, _ error) {
	// What a process holds comes before the list, so that a new socket is not taken for a listener.
	held := map[int][]sys.SocketInode{}
	for _, m := range members {
		var err error
		held[m.PID], err = sys.SocketsOf(m.PID)
		if err != nil {
			return "", fmt.Errorf("its sockets cannot be read: %w", err)
		}
	}
	known, err := sys.ListSockets()
	if err != nil {
		return "", fmt.Errorf("its sockets cannot be read: %w", err)
	}
	stdin, err := readStream(leader, 0, known)
	switch {
	case err != nil:
		return "", fmt.Errorf("its stdin %w", err)
	case !stdin.closed && stdin.otherEndAmong(members, held):
		return "", errors.New("its own tree holds the other end of its stdin, and nothing shows that no client does too")
	case !stdin.closed:
		return "", errInUse
	}
	// Whoever has sent the last request may still wait for the answer.
	stdout, err := readStream(leader, 1, known)
	if err != nil {
		return "", fmt.Errorf("its stdin has no other end, but its stdout %w", err)
	} else if !stdout.closed {
		return "", errors.New("its stdin has no other end, but something can still read its stdout; quit its client and look again")
	}
	if !sameFile(procPath(leader, "ns/pid"), "/proc/self/ns/pid") {
		return "", errors.New("it runs in a container or a sandbox")
	}
	for _, m := range members {
		switch _, unreadable := os.Readlink(procPath(m.PID, "exe")); { // which takes the same rights as its descriptors
		case !ownedByUser(m.PID) || unreadable != nil:
			return "", errors.New("part of it is another user's, or cannot be looked into")
		case slices.ContainsFunc(held[m.PID], func(inode sys.SocketInode) bool {
			s, connected := known[inode]
			return !connected || s.Accepted // the list leaves out listeners, UDP and other networks
		}):
			return "", errors.New("its stdin has no other end, but it has a socket on which it may serve others")
		}
	}
	return fmt.Sprintf("the kernel reports that the other ends of its stdin (%s) and stdout (%s) are closed", stdin.name, stdout.name), nil
}

// stream is a pipe or a Unix socket, as a process holds it.
type stream struct {
	name   string // as /proc/PID/fd shows it
	closed bool   // at the other end
	peer   sys.SocketInode
}

// readStream looks at a process's stdin or stdout, and takes no byte from it. Its errors
// continue a sentence.
func readStream(pid, fd int, known map[sys.SocketInode]sys.Socket) (s stream, _ error) {
	// O_PATH holds on to the object without opening it, which a device or a FIFO would notice.
	link := procPath(pid, "fd/"+strconv.Itoa(fd))
	pinned, err := unix.Open(link, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return s, fmt.Errorf("cannot be looked at: %w", err)
	}
	defer unix.Close(pinned)
	path := "/proc/self/fd/" + strconv.Itoa(pinned)
	var st unix.Stat_t
	var fs unix.Statfs_t
	s.name, err = os.Readlink(path)
	err = errors.Join(err, unix.Fstat(pinned, &st), unix.Fstatfs(pinned, &fs))
	if err != nil {
		return s, fmt.Errorf("cannot be looked at: %w", err)
	}
	switch fs.Type {
	case unix.SOCKFS_MAGIC:
		socket := known[sys.SocketInode(st.Ino)]
		s.closed, s.peer = socket.Abandoned, socket.Peer
		if !s.closed && s.peer == 0 {
			return s, errors.New("is a socket whose other end cannot be seen from here")
		}
		return s, nil
	case unix.PIPEFS_MAGIC:
		s.closed, err = pipeClosed(link, path, fd == 1)
		if err != nil {
			return s, fmt.Errorf("cannot be looked at: %w", err)
		}
		return s, nil
	}
	what := "a file, a named pipe or a terminal"
	if s.name == os.DevNull {
		what = os.DevNull
	}
	return s, fmt.Errorf("is %s, which is no evidence of a client that has left", what)
}

// pipeClosed opens the same end of a pipe that the process holds, which nobody can notice,
// and asks whether the other is closed.
func pipeClosed(link, path string, writes bool) (bool, error) {
	mode, closed := unix.O_RDONLY, int16(unix.POLLHUP)
	if writes {
		mode, closed = unix.O_WRONLY, unix.POLLERR
	}
	if reads, wrote := accessMode(link); reads == writes || wrote != writes {
		return false, errors.New("it is open in the wrong direction")
	}
	end, err := unix.Open(path, mode|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return false, err
	}
	defer unix.Close(end)
	fds := []unix.PollFd{{Fd: int32(end)}}
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		_, err = unix.Poll(fds, 0)
	}
	return err == nil && fds[0].Revents&closed != 0, err
}

// accessMode tells how a descriptor is open, which shows in the mode of its link.
func accessMode(link string) (reads, writes bool) {
	info, err := os.Lstat(link)
	return err == nil && info.Mode()&0o400 != 0, err == nil && info.Mode()&0o200 != 0
}

// otherEndAmong reports whether a member holds the other end of a stdin. It only chooses
// the words for a tree that is left alone anyway.
func (s stream) otherEndAmong(members platform.Members, held map[int][]sys.SocketInode) bool {
	for _, m := range members {
		if s.peer != 0 {
			if slices.Contains(held[m.PID], s.peer) {
				return true
			}
			continue
		}
		entries, _ := os.ReadDir(procPath(m.PID, "fd")) // it may have ended
		for _, entry := range entries {
			link := procPath(m.PID, "fd/"+entry.Name())
			if name, _ := os.Readlink(link); name == s.name {
				if _, writes := accessMode(link); writes {
					return true
				}
			}
		}
	}
	return false
}
