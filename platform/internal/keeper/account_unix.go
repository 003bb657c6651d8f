//go:build unix

package keeper

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mcplc/mcplc/internal/codec"
	"github.com/mcplc/mcplc/platform/internal/proc"
	"github.com/mcplc/mcplc/platform/internal/tree"
)

// handOver starts the executable once more, in place, to record the account. The
// code that writes the log is not initialised in a keeper, and cannot be without
// letting the host's own start-up run. If this fails, the next run closes the record.
func (k *keeper) handOver(died time.Time) int {
	self, socket, err := k.recorder(died)
	if err != nil {
		return 1
	}
	if err := unix.Dup2(socket, socketFD); err == nil {
		// Dup2 leaves the flag alone if the socket has that number already.
		_, _ = unix.FcntlInt(socketFD, unix.F_SETFD, 0)
		_ = unix.Exec(self, []string{Name, recordFlag}, os.Environ()) // it returns only to fail
	}
	return 1
}

// recordAside is handOver in a child, for a keeper that has to stay.
func (k *keeper) recordAside(died time.Time) {
	self, socket, err := k.recorder(died)
	if err != nil {
		return
	}
	account := os.NewFile(uintptr(socket), "account")
	defer account.Close()
	command := proc.Command{Path: self, Args: []string{Name, recordFlag}, Env: os.Environ()}
	if child, _, err := proc.Start(command, []*os.File{os.Stdin, os.Stdout, os.Stderr, account}, ""); err == nil {
		_ = tree.Await(context.Background(), proc.Table, child.Identity) // it has a limit of its own
	}
}

// takeAccount returns what has been noted since the last call.
func (k *keeper) takeAccount(died time.Time) Account {
	k.mu.Lock()
	defer k.mu.Unlock()
	noted := k.account
	k.account = nil
	return Account{Filing: k.order.Filing, Instance: k.order.Claim.Instance, Cleanup: k.order.Claim.Cleanup, Died: died, Events: noted}
}

// recorder returns the program that records the account, and a socket that holds it.
func (k *keeper) recorder(died time.Time) (self string, socket int, err error) {
	data, err := codec.Marshal(k.takeAccount(died))
	if err != nil || k.order.Filing.StateDir == "" {
		return "", 0, cmp.Or(err, os.ErrNotExist)
	}
	self, err = Executable()
	if err != nil {
		return "", 0, err
	}
	pair, err := Socketpair()
	if err != nil {
		return "", 0, err
	}
	defer unix.Close(pair[0])
	// Nobody reads before the exec, so the socket has to hold it all.
	_ = unix.SetsockoptInt(pair[0], unix.SOL_SOCKET, unix.SO_SNDBUF, 256<<10)
	_ = unix.SetsockoptInt(pair[1], unix.SOL_SOCKET, unix.SO_RCVBUF, 256<<10)
	_ = unix.SetNonblock(pair[0], true) // cannot fail on a new socket
	n, _ := unix.Write(pair[0], data)
	if n != len(data) {
		return "", 0, errors.Join(io.ErrShortWrite, unix.Close(pair[1]))
	}
	return self, pair[1], nil
}

// Recording reports whether this process is a keeper that has come to record its
// account. If so, the caller must record it and exit, and never reach main.
func Recording() (account Account, recording bool) {
	if !startedAs(recordFlag) {
		return Account{}, false
	}
	if err := codec.NewDecoder(os.NewFile(socketFD, "account")).Decode(&account); err != nil {
		unix.Exit(1)
	}
	return account, true
}
