package catalogue

import (
	"net"
	"os"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
)

func TestAPortIsSeen(t *testing.T) {
	if !SeesPorts {
		t.Skip("this system does not show ports")
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	port := listener.Addr().(*net.TCPAddr).Port
	if runtime.GOOS == "windows" && portOf(0) != 0 {
		t.Skip("Wine lists a port, but not whose it is")
	}
	require.Equal(t, port, Port([]events.Process{{Identity: events.Identity{PID: os.Getpid()}}}))
}
