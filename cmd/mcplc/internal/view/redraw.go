package view

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/mcplc/mcplc/internal/text"
)

// Redraw draws until ctx ends, or a drawing fails with nothing to show. On a terminal each
// replaces the last, and no mode is set that Ctrl-C would leave behind.
func Redraw(ctx context.Context, pause time.Duration, w io.Writer, draw func(io.Writer) error) error {
	for {
		var frame bytes.Buffer
		if err := draw(&frame); err != nil && frame.Len() == 0 {
			return err
		} else if err != nil {
			fmt.Fprintln(&frame, "\n"+text.Plain(err.Error()))
		}
		output := frame.String() + "\n"
		if file, ok := w.(*os.File); ok {
			enabled := enableEscapes(file)
			if width, height, err := term.GetSize(int(file.Fd())); enabled && err == nil && width > 0 && height > 1 {
				output = screen(frame.String(), width, height)
			}
		}
		if _, err := io.WriteString(w, output); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(pause):
		}
	}
}

// screen writes over the last frame, which does not flicker as clearing it first would.
func screen(frame string, width, height int) string {
	const home, eraseLine, eraseBelow = "\x1b[H", "\x1b[K", "\x1b[J"
	lines := strings.Split(strings.TrimSuffix(frame, "\n"), "\n")
	if room := height - 1; len(lines) > room {
		lines = append(lines[:room-1], fmt.Sprintf("And %d more lines.", len(lines)-room+1))
	}
	var out strings.Builder
	for _, line := range lines {
		fmt.Fprintf(&out, "%.*s%s\n", width-1, line, eraseLine)
	}
	return home + out.String() + eraseBelow
}
