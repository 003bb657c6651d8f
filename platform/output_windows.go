package platform

import (
	"io"
	"time"

	"github.com/mcplc/mcplc/platform/internal/proc"
)

// drain moves what is in the pipe now to memory, and closes it. Each step fails only
// if the reader has closed it first.
func (o *output) drain() {
	o.finished = true
	unread := 0
	if conn, err := o.pipe.SyscallConn(); err == nil {
		_ = conn.Control(func(h uintptr) { unread = proc.Unread(h) })
	}
	// The limit is for a spared writer that takes back a write that was waiting for room.
	_ = o.pipe.SetReadDeadline(time.Now().Add(KillLimit))
	_, _ = io.CopyN(&o.leftover, o.pipe, int64(unread))
	_ = o.Close()
}
