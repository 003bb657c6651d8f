package container

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/platform/internal/tree"
)

const (
	// pipeLag bounds the wait for output that a helper of the program keeps open.
	pipeLag   = time.Second
	maxOutput = 64 << 10
)

// client runs an engine's own program.
type client struct {
	command []string
	env     []string
	limit   time.Duration
}

func newClient(engine events.ContainerEngine, limit time.Duration) (client, error) {
	program := slices.IndexFunc(engine.Command, filepath.IsAbs)
	if program < 0 {
		return client{}, errors.New("the container engine's program is not on record")
	}
	// The caller's own settings must not lead to another engine. The program gets a marker
	// of no instance, so that it is neither taken for a member of a tree nor adopted.
	dropped := append([]option{{name: noSocket}, {name: daemonImage}}, selectors...)
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return slices.ContainsFunc(dropped, func(o option) bool { return sets(entry, o.name) })
	})
	return client{engine.Command[program:], slices.Concat(env, engine.Command[:program], []string{tree.MarkerVariable + "=none"}), limit}, nil
}

func (c client) name() string { return filepath.Base(c.command[0]) }

// ask runs one request and returns its output. It may take extra beyond the limit.
func (c client) ask(ctx context.Context, extra time.Duration, request ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, c.limit+extra)
	defer cancel()
	var stdout, stderr cappedBuffer
	cmd := exec.CommandContext(ctx, c.command[0], slices.Concat(c.command[1:], request)...)
	cmd.Env, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = c.env, &stdout, &stderr, pipeLag
	// The caller's directory may have been deleted, which podman refuses.
	cmd.Dir = filepath.Dir(c.command[0])
	confine(cmd)
	// A parent-death signal follows the thread that started the child.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	err := cmd.Run()
	complaint := strings.TrimSpace(string(stderr))
	switch {
	case err == nil, errors.Is(err, exec.ErrWaitDelay):
		return string(stdout), nil
	case ctx.Err() != nil:
		return "", fmt.Errorf("%s %s did not answer within %s", c.name(), request[0], c.limit+extra)
	case complaint != "":
		return "", &refusal{c.name() + " " + request[0], complaint}
	}
	return "", fmt.Errorf("%s %s: %w", c.name(), request[0], err)
}

// refusal is a request that failed, with what the program had to say.
type refusal struct{ request, stderr string }

func (r *refusal) Error() string {
	return fmt.Sprintf("%s: %.300s", r.request, r.stderr[strings.LastIndexByte(r.stderr, '\n')+1:])
}

// cappedBuffer keeps the beginning of what is written to it.
type cappedBuffer []byte

func (c *cappedBuffer) Write(p []byte) (int, error) {
	*c = append(*c, p[:min(len(p), maxOutput-len(*c))]...)
	return len(p), nil
}
