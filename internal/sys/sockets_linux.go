package sys

import (
	"encoding/binary"
	"errors"
	"io/fs"
	"net/netip"
	"os"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// SocketInode names a socket, as in the link "socket:[123]" of /proc/PID/fd.
type SocketInode uint32

// Socket is a Unix or TCP socket of the caller's network namespace.
type Socket struct {
	// Peer is the other end. It is zero if that was closed, or is on another machine.
	Peer SocketInode
	// Accepted is set if the socket came from accept. Of TCP, that shows only while
	// something listens on its port.
	Accepted bool
	// Abandoned is set on a Unix socket without a name whose other end was closed. One
	// that waits to be accepted has no Peer either, but is not shut down.
	Abandoned bool
}

// SocketsOf lists the sockets that a process holds. It has none if it is gone, or if its
// descriptors are not the caller's to see.
func SocketsOf(pid int) ([]SocketInode, error) {
	path := "/proc/" + strconv.Itoa(pid) + "/fd/"
	entries, err := os.ReadDir(path)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) || errors.Is(err, unix.ESRCH) {
		return nil, nil
	}
	var held []SocketInode
	for _, entry := range entries {
		link, _ := os.Readlink(path + entry.Name()) // it may be closed by now
		if number, ok := strings.CutPrefix(link, "socket:["); ok {
			inode, _ := strconv.ParseUint(strings.TrimSuffix(number, "]"), 10, 32) // the kernel wrote it
			held = append(held, SocketInode(inode))
		}
	}
	return held, err
}

// ListSockets reads the Unix and TCP sockets that do not listen. It leaves out a family that
// this kernel, or a sandbox, does not tell of.
func ListSockets() (map[SocketInode]Socket, error) {
	all := map[SocketInode]Socket{}
	return all, errors.Join(listUnix(all), listTCP(all))
}

// From linux/unix_diag.h and linux/inet_diag.h.
const (
	unixRequestSize, unixReplySize = 24, 16
	inetRequestSize, inetReplySize = 56, 72
	showName, showPeer             = 0x1, 0x4
	attrName, attrPeer             = 0, 2
	attrShutdown, shutBothWays     = 6, 3

	listening = unix.BPF_TCP_LISTEN
	// The states in which a process can still use a socket.
	inUse = 1<<unix.BPF_TCP_ESTABLISHED | 1<<unix.BPF_TCP_FIN_WAIT1 | 1<<unix.BPF_TCP_FIN_WAIT2 | 1<<unix.BPF_TCP_CLOSE_WAIT | 1<<listening
)

var native = binary.NativeEndian

func listUnix(all map[SocketInode]Socket) error {
	request := make([]byte, unixRequestSize)
	request[0] = unix.AF_UNIX
	native.PutUint32(request[4:], inUse)
	native.PutUint32(request[12:], showName|showPeer)
	names, peers, listens := map[SocketInode]string{}, map[SocketInode]SocketInode{}, map[string]bool{}
	shut := map[SocketInode]bool{}
	err := dumpSockets(request, unixReplySize, func(reply []byte) {
		inode, attrs := SocketInode(native.Uint32(reply[4:])), attributes(reply[unixReplySize:])
		switch {
		case reply[2] == listening:
			listens[string(attrs[attrName])] = true
		case reply[1] != unix.SOCK_DGRAM && len(attrs[attrPeer]) == 4:
			names[inode], peers[inode] = string(attrs[attrName]), SocketInode(native.Uint32(attrs[attrPeer]))
			shut[inode] = string(attrs[attrShutdown]) == string(rune(shutBothWays))
		}
	})
	for inode, peer := range peers {
		// An accepted socket has its listener's name. A client may have one of its own.
		theirs, seen := names[peer]
		all[inode] = Socket{
			Peer: peer, Accepted: names[inode] != "" && (listens[names[inode]] || seen && theirs == ""),
			Abandoned: peer == 0 && names[inode] == "" && shut[inode],
		}
	}
	return err
}

func attributes(data []byte) map[uint16][]byte {
	attrs := map[uint16][]byte{}
	for len(data) >= unix.SizeofNlAttr {
		size := int(native.Uint16(data))
		if size < unix.SizeofNlAttr || size > len(data) {
			break
		}
		attrs[native.Uint16(data[2:])] = data[unix.SizeofNlAttr:size]
		data = data[min((size+3)&^3, len(data)):]
	}
	return attrs
}

func listTCP(all map[SocketInode]Socket) error {
	type ends struct{ local, remote netip.AddrPort }
	inodes, listens := map[ends]SocketInode{}, map[uint16]bool{}
	for _, family := range []byte{unix.AF_INET, unix.AF_INET6} {
		request := make([]byte, inetRequestSize)
		request[0], request[1] = family, unix.IPPROTO_TCP
		native.PutUint32(request[4:], inUse)
		err := dumpSockets(request, inetReplySize, func(reply []byte) {
			e := ends{endpoint(family, reply[8:], reply[4:]), endpoint(family, reply[24:], reply[6:])}
			if reply[1] == listening {
				listens[e.local.Port()] = true
			} else if inode := SocketInode(native.Uint32(reply[68:])); inode != 0 {
				inodes[e] = inode
			}
		})
		if err != nil {
			return err
		}
	}
	for e, inode := range inodes {
		all[inode] = Socket{Peer: inodes[ends{e.remote, e.local}], Accepted: listens[e.local.Port()]}
	}
	return nil
}

// endpoint gives an IPv4 address one form, whichever family the socket has.
func endpoint(family byte, address, port []byte) netip.AddrPort {
	addr := netip.AddrFrom16([16]byte(address)).Unmap()
	if family == unix.AF_INET {
		addr = netip.AddrFrom4([4]byte(address))
	}
	return netip.AddrPortFrom(addr, binary.BigEndian.Uint16(port))
}

// dumpSockets sends a request of sock_diag(7), and passes on each reply of at least that size.
func dumpSockets(request []byte, size int, each func(reply []byte)) error {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return unlessUnsupported(err)
	}
	defer unix.Close(fd)
	header := make([]byte, unix.SizeofNlMsghdr)
	native.PutUint32(header, uint32(len(header)+len(request)))
	native.PutUint16(header[4:], unix.SOCK_DIAG_BY_FAMILY)
	native.PutUint16(header[6:], unix.NLM_F_REQUEST|unix.NLM_F_DUMP)
	if _, err := unix.Write(fd, append(header, request...)); err != nil {
		return unlessUnsupported(err)
	}
	for buf := make([]byte, 32<<10); ; {
		n, err := unix.Read(fd, buf)
		if err != nil {
			return unlessUnsupported(err)
		}
		messages, err := syscall.ParseNetlinkMessage(buf[:n])
		if err != nil {
			return err
		}
		for _, m := range messages {
			if m.Header.Type == unix.NLMSG_DONE || m.Header.Type == unix.NLMSG_ERROR {
				if len(m.Data) < 4 || native.Uint32(m.Data) == 0 {
					return nil
				}
				return unlessUnsupported(unix.Errno(-native.Uint32(m.Data)))
			}
			if len(m.Data) >= size {
				each(m.Data)
			}
		}
	}
}

func unlessUnsupported(err error) error {
	for _, lack := range []error{fs.ErrNotExist, fs.ErrPermission, errors.ErrUnsupported, unix.EPROTONOSUPPORT, unix.EAFNOSUPPORT} {
		if errors.Is(err, lack) {
			return nil
		}
	}
	return os.NewSyscallError("sock_diag", err)
}
