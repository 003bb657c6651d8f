//go:build unix

package keeper

import (
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mcplc/mcplc/internal/codec"
)

// handOver starts the executable once more, in place, to record the account. The
// code that writes the log is not initialised in a keeper, and cannot be without
// letting the host's own start-up run. If this fails, the next run closes the record.
func (k *keeper) handOver(died time.Time) int {
	k.mu.Lock()
	data, err := codec.Marshal(Account{
		Filing: k.order.Filing, Instance: k.order.Claim.Instance,
		Cleanup: k.order.Claim.Cleanup, Died: died, Events: k.account,
	})
	k.mu.Unlock()
	if err != nil || k.order.Filing.StateDir == "" {
		return 1
	}
	self, err := Executable()
	if err != nil {
		return 1
	}
	pair, err := Socketpair()
	if err != nil {
		return 1
	}
	// Nobody reads before the exec, so the socket has to hold it all.
	_ = unix.SetsockoptInt(pair[0], unix.SOL_SOCKET, unix.SO_SNDBUF, 256<<10)
	_ = unix.SetsockoptInt(pair[1], unix.SOL_SOCKET, unix.SO_RCVBUF, 256<<10)
	if unix.SetNonblock(pair[0], true) != nil {
		return 1
	}
	if n, _ := unix.Write(pair[0], data); n != len(data) || unix.Dup2(pair[1], socketFD) != nil {
		return 1
	}
	_ = unix.Exec(self, []string{Name, recordFlag}, os.Environ()) // it returns only to fail
	return 1
}

// Recording reports whether this process is a keeper that has come to record its
// account. If so, the caller must record it and exit, and never reach main.
func Recording() (account Account, recording bool) {
	if !startedAs(recordFlag) {
		return Account{}, false
	}
	if codec.NewDecoder(os.NewFile(socketFD, "account")).Decode(&account) != nil {
		unix.Exit(1)
	}
	return account, true
}
