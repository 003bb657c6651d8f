package sys

import (
	"net"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func inodeOf(t *testing.T, conn net.Conn) SocketInode {
	raw, err := conn.(syscall.Conn).SyscallConn()
	require.NoError(t, err)
	var st syscall.Stat_t
	require.NoError(t, raw.Control(func(fd uintptr) { require.NoError(t, syscall.Fstat(int(fd), &st)) }))
	return SocketInode(st.Ino)
}

func TestTheTwoEndsOfAConnection(t *testing.T) {
	dir, pid := t.TempDir(), strconv.Itoa(os.Getpid())
	for name, c := range map[string]struct {
		network, address string
		from             net.Addr
	}{
		"a path":              {network: "unix", address: filepath.Join(dir, "a")},
		"an abstract name":    {network: "unix", address: "@mcplc-test-" + pid},
		"a client with name":  {network: "unix", address: filepath.Join(dir, "b"), from: &net.UnixAddr{Name: "@mcplc-client-" + pid, Net: "unix"}},
		"packets":             {network: "unixpacket", address: filepath.Join(dir, "c")},
		"IPv4":                {network: "tcp", address: "127.0.0.1:0"},
		"IPv6":                {network: "tcp", address: "[::1]:0"},
		"another local alias": {network: "tcp", address: "127.0.0.1:0", from: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 2)}},
	} {
		t.Run(name, func(t *testing.T) {
			listener, err := net.Listen(c.network, c.address)
			if err != nil {
				t.Skip(err)
			}
			defer listener.Close()
			client, err := (&net.Dialer{LocalAddr: c.from}).Dial(c.network, listener.Addr().String())
			require.NoError(t, err)
			server, err := listener.Accept()
			require.NoError(t, err)
			defer server.Close()
			near, far := inodeOf(t, server), inodeOf(t, client)

			all, err := ListSockets()
			require.NoError(t, err)
			if len(all) == 0 {
				t.Skip("this kernel has no sock_diag")
			}
			assert.Equal(t, Socket{Peer: far, Accepted: true}, all[near])
			assert.Equal(t, Socket{Peer: near}, all[far])
			held, err := SocketsOf(os.Getpid())
			require.NoError(t, err)
			assert.Subset(t, held, []SocketInode{near, far})

			require.NoError(t, client.Close())
			all, err = ListSockets()
			require.NoError(t, err)
			assert.Zero(t, all[near].Peer)
		})
	}
}

func TestAnIPv4ClientOfAnIPv6SocketIsItsPeer(t *testing.T) {
	mapped := net.IPv4(127, 0, 0, 1).To16()
	assert.Equal(t, endpoint(syscall.AF_INET, append(mapped[12:], make([]byte, 12)...), []byte{1, 2}), endpoint(syscall.AF_INET6, mapped, []byte{1, 2}))
}

func TestAbandonedMeansClosedAndNotYetToBeAccepted(t *testing.T) {
	listener, err := net.Listen("unix", filepath.Join(t.TempDir(), "a"))
	require.NoError(t, err)
	defer listener.Close()
	client, err := net.Dial("unix", listener.Addr().String())
	require.NoError(t, err)
	defer client.Close()
	abandoned := func() bool {
		all, err := ListSockets()
		require.NoError(t, err)
		if len(all) == 0 {
			t.Skip("this kernel has no sock_diag")
		}
		return all[inodeOf(t, client)].Abandoned
	}
	assert.False(t, abandoned(), "before the accept")
	server, err := listener.Accept()
	require.NoError(t, err)
	require.NoError(t, server.(*net.UnixConn).CloseWrite())
	require.NoError(t, server.(*net.UnixConn).CloseRead())
	assert.False(t, abandoned(), "shut down, but held")
	require.NoError(t, server.Close())
	assert.True(t, abandoned())
}
