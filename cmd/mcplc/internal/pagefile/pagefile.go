// Package pagefile saves an explanation's page without harm to what is there.
package pagefile

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/mcplc/mcplc/internal/atomicfile"
	"github.com/mcplc/mcplc/replay"
)

// Write saves the page as path, whole or not at all, and as private as the log that
// it quotes. It replaces only a page: in `explain --html events.db` the file is a slip.
func Write(ctx context.Context, path string, x *replay.Explanation) error {
	if err := write(ctx, path, x); err != nil {
		if failure, ok := errors.AsType[*fs.PathError](err); ok {
			err = failure.Err // its path is that of the temporary file
		}
		return fmt.Errorf("cannot write the page to %s: %w", path, err)
	}
	return nil
}

func write(ctx context.Context, path string, x *replay.Explanation) error {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	if err := checkReplaceable(path); err != nil {
		return err
	}
	return atomicfile.WriteFunc(path, func(temp *os.File) error { return x.WriteHTML(ctx, temp) })
}

func checkReplaceable(path string) error {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return errors.New("it is not a file; name one, or - for stdout")
	case strings.HasPrefix(strings.ToLower(filepath.Ext(path)), ".htm"):
		return nil
	}
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	const doctype = "<!doctype html>"
	head, err := io.ReadAll(io.LimitReader(f, int64(len(doctype))))
	if err == nil && len(head) > 0 && !strings.EqualFold(string(head), doctype) {
		return errors.New("it exists and is not a page; name another file")
	}
	return err
}
