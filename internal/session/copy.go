package session

import (
	"io"
	"runtime"

	"github.com/mcplc/mcplc/internal/pipes"
)

// yieldEvery is how many reads pass between yields. The runtime takes a goroutine that
// only makes blocking calls for a hog, and then robs it of its processor at each one.
const yieldEvery = 32

// copyAll copies until from ends. It outlasts a failure to write, so that from's
// writer never blocks and its end is still seen.
func copyAll(write func([]byte), from io.Reader) {
	buffer := make([]byte, pipes.Narrow)
	for reads := 1; ; reads++ {
		n, err := from.Read(buffer)
		if n > 0 {
			write(buffer[:n])
		}
		if err != nil {
			return
		}
		if n == len(buffer) && n < pipes.Wide {
			buffer = make([]byte, pipes.Wide)
		}
		if reads%yieldEvery == 0 {
			runtime.Gosched()
		}
	}
}
