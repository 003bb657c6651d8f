package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/mcplc/mcplc/internal/text"
)

// jsonFlag adds --json to a command that reports.
func jsonFlag(cmd *cobra.Command) *bool {
	return cmd.Flags().Bool("json", false, "print JSON")
}

// printJSON prints one value as indented JSON.
func printJSON[T any](w io.Writer, v T) error {
	enc := json.NewEncoder(text.JSON(w))
	enc.SetEscapeHTML(false)
	enc.SetIndent("", "  ")
	return enc.Encode(v)
}

// printTable prints rows in aligned columns, with every cell as plain text.
func printTable(w io.Writer, header []string, rows [][]string) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, row := range append([][]string{header}, rows...) {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = text.Plain(cell)
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	return table.Flush()
}

// newLogger returns a logger that prints each warning as one line of mcplc's own.
func newLogger(stderr io.Writer) *slog.Logger {
	return slog.New(lineHandler{out: stderr, mu: new(sync.Mutex)})
}

// lineHandler prints a record as "mcplc: message (key=value, ...)".
type lineHandler struct {
	out   io.Writer
	mu    *sync.Mutex
	group string
	attrs []string
}

func (lineHandler) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelWarn }

func (h lineHandler) Handle(_ context.Context, record slog.Record) error {
	record.Attrs(func(attr slog.Attr) bool {
		h = h.with(attr)
		return true
	})
	line := record.Message
	if len(h.attrs) > 0 {
		line += " (" + strings.Join(h.attrs, ", ") + ")"
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	warn(h.out, line)
	return nil
}

func (h lineHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	for _, attr := range attrs {
		h = h.with(attr)
	}
	return h
}

func (h lineHandler) WithGroup(name string) slog.Handler {
	h.group += name + "."
	return h
}

// with adds an attribute, unless it is empty, as a scope often is.
func (h lineHandler) with(attr slog.Attr) lineHandler {
	if value := attr.Value.Resolve().String(); attr.Key != "" && value != "" {
		h.attrs = append(slices.Clip(h.attrs), h.group+attr.Key+"="+value)
	}
	return h
}
