package sys

import (
	"encoding/binary"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The structs follow sys/proc_info.h field by field, so the parsers' offsets are checked by another count.
type fdInfoHead struct {
	OpenFlags, Status uint32
	Offset            int64
	Type, Guard       uint32
	// struct vinfo_stat
	Dev                         uint32
	Mode, Links                 uint16
	Inode                       uint64
	UID, GID                    uint32
	Times                       [8]int64
	Size, Blocks                int64
	BlockSize, Flags, Gen, RDev uint32
	Spare                       [2]int64
}

type socketHead struct {
	Head                   fdInfoHead
	Socket, PCB            uint64
	Type, Protocol, Family int32
	Shorts                 [8]int16
	OOBMark                uint32
	Buffers                [2][6]uint32
	Kind, Reserved         uint32
}

type tcpInfo struct {
	ForeignPort, LocalPort [4]byte
	Generation             uint64
	Flags, Flow, TTL, RFU  uint32
	Addresses              [2][16]byte
	V4                     uint32
	V6                     [3]uint32
	State                  uint32
}

func encode(t *testing.T, into []byte, parts ...any) {
	for _, part := range parts {
		n, err := binary.Encode(into, binary.LittleEndian, part)
		require.NoError(t, err)
		into = into[n:]
	}
}

func TestDescriptorsOfMacOS(t *testing.T) {
	var pipe [pipeInfoSize]byte
	encode(t, pipe[:], fdInfoHead{OpenFlags: 2}, [3]uint64{7, 8, 0})
	assert.Equal(t, Descriptor{End: 7, Peer: 8, Writes: true}, parsePipe(pipe))

	var socket [socketInfoSize]byte
	encode(t, socket[:], socketHead{Socket: 7, Kind: 3}, uint64(8))
	assert.Equal(t, Descriptor{End: 7, Peer: 8, Writes: true}, parseSocket(socket))
	for state, want := range map[uint32]Descriptor{1: {Port: 8080}, 4: {}} {
		encode(t, socket[:], socketHead{Socket: 7, Kind: 2}, tcpInfo{LocalPort: [4]byte{0x1f, 0x90}, State: state})
		assert.Equal(t, want, parseSocket(socket))
	}
}
