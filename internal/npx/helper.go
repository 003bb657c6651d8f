package npx

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/mcplc/mcplc/internal/codec"
)

// sendLimit bounds the wait for a helper to take a job that is larger than its socket's buffer.
const sendLimit = 10 * time.Second

// Helper says how to start the process that does a job. It has an engine of its own, so that its
// instances are in the ledgers under a live owner for as long as they run.
type Helper struct {
	// Executable is empty for this program's own.
	Executable string
	// Detach takes it out of this process's descendants, which some clients kill.
	Detach bool
	// These are for its engine.
	NoKeeper, NoCgroup, NoStderrLog bool
	History                         int64
}

type order struct {
	Helper Helper
	Job    Job
}

// outcome is a helper's only message.
type outcome struct {
	Error string
	// Final is the failure behind the error, if that is final.
	Final *Failure
}

// Do has a job done. It is handed over even if the context has ended, which ends only the wait.
func (h Helper) Do(ctx context.Context, job Job) error {
	data, err := codec.Marshal(order{h, job})
	if err != nil {
		return err
	}
	socket, err := startHelper(h.Executable, h.Detach)
	if err != nil {
		return fmt.Errorf("start a helper: %w", err)
	}
	defer socket.Close()
	_ = socket.SetWriteDeadline(time.Now().Add(sendLimit)) // the socket is open and pollable
	_, err = socket.Write(data)
	var result outcome
	if err == nil {
		defer context.AfterFunc(ctx, func() { _ = socket.Close() })()
		err = codec.NewDecoder(socket).Decode(&result)
	}
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case err != nil:
		return errors.New("the helper that asks npx ended without answering")
	case result.Final != nil:
		return result.Final
	case result.Error != "":
		return errors.New(result.Error)
	}
	return nil
}

// Serve does a job and exits, if this process is a helper. Otherwise it returns at once.
func Serve(do func(Helper, Job) error) {
	socket := helperSocket()
	if socket == nil {
		return
	}
	var o order
	err := codec.NewDecoder(socket).Decode(&o)
	if err == nil {
		err = do(o.Helper, o.Job)
	}
	var result outcome
	if err != nil {
		result.Error = err.Error()
	}
	var failure *Failure
	if errors.As(err, &failure) && failure.Final {
		result.Final = failure
	}
	data, _ := codec.Marshal(result) // these are plain values
	_, _ = socket.Write(data)        // the owner may have left
	syscall.Exit(0)                  // not os.Exit, whose hooks belong to the host's tests
}
