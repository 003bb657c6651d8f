package session

import (
	"io"
	"runtime"

	"github.com/mcplc/mcplc/internal/sys"
)

// yieldEvery is how many reads pass between yields. The runtime takes a goroutine that
// only makes blocking calls for a hog, and then robs it of its processor at each one.
const yieldEvery = 32

// copyAll copies until from ends. It outlasts a failure to write, so that from's
// writer never blocks and its end is still seen.
func copyAll(write func([]byte), from io.Reader) {
	buffer := make([]byte, sys.NarrowPipe)
	for reads := 1; ; reads++ {
		n, err := from.Read(buffer)
		if n > 0 {
			write(buffer[:n])
		}
		if err != nil {
			return
		}
		if n == len(buffer) && n < sys.WidePipe {
			buffer = make([]byte, sys.WidePipe)
		}
		if reads%yieldEvery == 0 {
			runtime.Gosched()
		}
	}
}
