package sys

import "encoding/binary"

// What macOS's kernel tells of descriptors is parsed here, where every system can test it. The
// numbers are from sys/proc_info.h.

// Descriptor is a pipe or a socket of a process on macOS.
type Descriptor struct {
	// End names this end of a pipe or a Unix socket, and Peer the other, if it is open.
	End, Peer uint64
	// Writes is false for the reading end of a pipe.
	Writes bool
	// Port is that of a TCP socket that listens.
	Port int
}

// The sizes of struct pipe_fdinfo and socket_fdinfo.
const pipeInfoSize, socketInfoSize = 184, 792

func parsePipe(raw [pipeInfoSize]byte) Descriptor {
	const handle, peerHandle, flagWrite = 160, 168, 2
	return Descriptor{
		End: binary.LittleEndian.Uint64(raw[handle:]), Peer: binary.LittleEndian.Uint64(raw[peerHandle:]),
		Writes: raw[0]&flagWrite != 0,
	}
}

func parseSocket(raw [socketInfoSize]byte) Descriptor {
	const handle, kind, peerHandle, localPort, tcpState = 160, 256, 264, 268, 344
	const kindTCP, kindUnix, stateListen = 2, 3, 1
	switch {
	case raw[kind] == kindUnix:
		return Descriptor{End: binary.LittleEndian.Uint64(raw[handle:]), Peer: binary.LittleEndian.Uint64(raw[peerHandle:]), Writes: true}
	case raw[kind] == kindTCP && raw[tcpState] == stateListen:
		return Descriptor{Port: int(binary.BigEndian.Uint16(raw[localPort:]))}
	}
	return Descriptor{}
}
