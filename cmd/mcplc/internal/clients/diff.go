package clients

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"github.com/mcplc/mcplc/cmd/mcplc/internal/clients/syntax"
	"github.com/mcplc/mcplc/internal/text"
)

// Diff returns the change as a unified diff that is safe to show: it has no lines of
// context, and on a changed line only names and command lines are left readable.
func (c *Change) Diff() (string, error) {
	if c.Empty() {
		return "", nil
	}
	before, err := c.File.masked()
	if err != nil {
		return "", err
	}
	after, err := c.after.masked()
	if err != nil {
		return "", err
	}
	return unified(c.File.Path, before, c.lineEdits(before, after)), nil
}

// lineEdits compares only the lines that an edit touched: given all of a large file,
// udiff gives up and reports most of it as changed. Masks do not move a line.
func (c *Change) lineEdits(before, after string) []udiff.Edit {
	var edits []syntax.Edit
	for _, r := range c.Results {
		edits = append(edits, r.edits...)
	}
	slices.SortFunc(edits, func(a, b syntax.Edit) int { return cmp.Compare(a.Start, b.Start) })
	var found []udiff.Edit
	text, from, to := c.File.doc.Text, lineFinder{text: before}, lineFinder{text: after}
	for i, done, line, growth := 0, 0, 0, 0; i < len(edits); {
		line += syntax.LineBreaks(text[done:edits[i].Start])
		done = edits[i].Start
		start, newStart := from.start(line), to.start(line+growth)
		for ; i < len(edits) && !strings.ContainsAny(text[done:edits[i].Start], "\r\n"); i++ {
			removed := syntax.LineBreaks(text[edits[i].Start:edits[i].End])
			line, growth, done = line+removed, growth+syntax.LineBreaks(edits[i].Text)-removed, edits[i].End
		}
		for _, e := range udiff.Lines(before[start:from.start(line+1)], after[newStart:to.start(line+growth+1)]) {
			found = append(found, udiff.Edit{Start: start + e.Start, End: start + e.End, New: e.New})
		}
	}
	return found
}

// lineFinder finds where the lines of a text begin, in rising order.
type lineFinder struct {
	text         string
	line, offset int
}

// start returns the end of the text for a line past the last.
func (f *lineFinder) start(line int) int {
	for ; f.line < line; f.line++ {
		_, rest, _ := strings.Cut(f.text[f.offset:], "\n")
		f.offset = len(f.text) - len(rest)
	}
	return f.offset
}

// unified prints edits of whole lines. udiff's own printer misnumbers a hunk that has no
// context and only adds lines, or only removes them.
func unified(path, before string, edits []udiff.Edit) string {
	var out strings.Builder
	fmt.Fprintf(&out, "--- %s\n+++ %[1]s\n", text.Plain(path))
	line, growth, done := 0, 0, 0
	for _, e := range edits {
		line += strings.Count(before[done:e.Start], "\n")
		done = e.Start
		removed, added := slices.Collect(strings.Lines(before[e.Start:e.End])), slices.Collect(strings.Lines(e.New))
		fmt.Fprintf(&out, "@@ -%d,%d +%d,%d @@\n", line+min(len(removed), 1), len(removed), line+growth+min(len(added), 1), len(added))
		growth += len(added) - len(removed)
		for i, text := range slices.Concat(removed, added) {
			sign := "-"
			if i >= len(removed) {
				sign = "+"
			}
			out.WriteString(sign + text)
			if !strings.HasSuffix(text, "\n") {
				out.WriteString("\n\\ No newline at end of file\n")
			}
		}
	}
	return out.String()
}

// masked hides every value that is not known to be harmless, since a file on one line
// has its tokens and headers on the line that changes.
func (f *File) masked() (string, error) {
	var shown []*syntax.Node
	for _, s := range f.Servers {
		shown = append(shown, s.entry.Get("name"), s.entry.Get("type"))
		if s.Transport != Stdio || s.Problem != nil {
			continue
		}
		for i, word := range s.words() {
			if i <= len(s.wrapper) || !slices.ContainsFunc(s.env(), func(m syntax.Member) bool {
				const shortestSecret = 8
				return len(m.Value.Text) >= shortestSecret && strings.Contains(word.Text, m.Value.Text)
			}) {
				shown = append(shown, word)
			}
		}
	}
	text, err := f.doc.Mask(slices.DeleteFunc(shown, func(n *syntax.Node) bool { return !n.Is(syntax.String, syntax.Number) }))
	return strings.ReplaceAll(strings.ReplaceAll(text, "\r\n", "\n"), "\r", "\n"), err
}
