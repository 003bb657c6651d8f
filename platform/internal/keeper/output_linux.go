package keeper

import (
	"io"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// outputPipes are the keeper's handles on the leader's stdout and stderr. A shared back end
// may have inherited those pipes, and would die of SIGPIPE once the owner has closed them.
type outputPipes []int

// holdOutput takes the handles from the leader's ends. The one on stderr counts as a reader, so
// that pipe never breaks. The one on stdout does not, because a server must still notice that
// its client has closed its stdout.
func holdOutput(stdout, stderr *os.File) (held outputPipes) {
	for f, mode := range map[*os.File]int{stdout: unix.O_PATH, stderr: unix.O_RDONLY} {
		if fd, err := unix.Open(ownDescriptor(int(f.Fd())), mode|unix.O_CLOEXEC, 0); err == nil {
			held = append(held, fd)
		}
	}
	return held
}

// drain discards all that is written from now on. The owner must have stopped reading.
func (p outputPipes) drain() {
	for _, fd := range p {
		pipe, err := os.Open(ownDescriptor(fd))
		if err != nil {
			continue
		}
		go func() {
			defer pipe.Close()
			_, _ = io.Copy(io.Discard, pipe) // until the last writer has gone
		}()
	}
}

func ownDescriptor(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }
