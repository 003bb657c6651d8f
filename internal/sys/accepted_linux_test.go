package sys

import (
	"net"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestAcceptedSocketsWithoutPeers(t *testing.T) {
	inode := func(conn net.Conn) SocketInode {
		var st unix.Stat_t
		raw, err := conn.(syscall.Conn).SyscallConn()
		require.NoError(t, err)
		require.NoError(t, raw.Control(func(fd uintptr) { require.NoError(t, unix.Fstat(int(fd), &st)) }))
		return SocketInode(st.Ino)
	}
	for network, address := range map[string]string{"tcp": "127.0.0.1:0", "unix": filepath.Join(t.TempDir(), "a b")} {
		listener, err := net.Listen(network, address)
		require.NoError(t, err)
		client, err := net.Dial(network, listener.Addr().String())
		require.NoError(t, err)
		server, err := listener.Accept()
		require.NoError(t, err)
		t.Cleanup(func() { _, _, _ = listener.Close(), client.Close(), server.Close() })
		// A table in /proc/net may skip a row while other sockets come and go.
		assert.Eventually(t, func() bool { return AcceptedSockets()[inode(server)] }, time.Minute, time.Millisecond, network)
		assert.False(t, AcceptedSockets()[inode(client)], network)
	}
}
