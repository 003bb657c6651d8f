package syntax

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Edit replaces a stretch of a document's text.
type Edit struct {
	Start, End int
	Text       string
}

// splice returns the pieces of text with the edits made, without copying them.
func splice(text string, edits []Edit) (pieces []string, _ error) {
	done := 0
	for _, e := range slices.SortedStableFunc(slices.Values(edits), func(a, b Edit) int { return cmp.Compare(a.Start, b.Start) }) {
		if e.Start < done || e.End < e.Start {
			return nil, errors.New("edits overlap")
		}
		pieces, done = append(pieces, text[done:e.Start], e.Text), e.End
	}
	return append(pieces, text[done:]), nil
}

// SameAfter reports whether two documents have the same text once each has had its edits.
func SameAfter(a *Document, aEdits []Edit, b *Document, bEdits []Edit) bool {
	left, leftErr := splice(a.Text, aEdits)
	right, rightErr := splice(b.Text, bEdits)
	rest, ok := strings.Join(left, ""), leftErr == nil && rightErr == nil
	for i := 0; ok && i < len(right); i++ {
		rest, ok = strings.CutPrefix(rest, right[i])
	}
	return ok && rest == ""
}

// Apply returns the document that the edits make, parsed anew.
func (d *Document) Apply(edits []Edit) (*Document, error) {
	pieces, err := splice(d.Text, edits)
	if err != nil {
		return nil, err
	}
	return d.withText(strings.Join(pieces, ""))
}

// Source returns a scalar as it is written.
func (d *Document) Source(n *Node) string { return d.Text[n.Start:n.End] }

// Replace puts a token, which is a scalar as written, in the place of n.
func Replace(n *Node, token string) Edit { return Edit{n.Start, n.End, token} }

// Quote returns the token for s, which is the same in all three languages.
func Quote(s string) string {
	var out strings.Builder
	out.WriteByte('"')
	for _, r := range s {
		switch {
		case r == '"' || r == '\\':
			out.WriteByte('\\')
			out.WriteRune(r)
		case r <= 0xFFFF && !unicode.IsPrint(r):
			fmt.Fprintf(&out, `\u%04x`, r)
		default:
			out.WriteRune(r)
		}
	}
	out.WriteByte('"')
	return out.String()
}

// Prepend puts tokens at the front of a list, laid out like its first item.
// [Document.Shift] undoes it.
func (d *Document) Prepend(list *Node, tokens []string) Edit {
	if len(list.Items) == 0 {
		return Edit{list.Start + 1, list.Start + 1, strings.Join(tokens, ", ")}
	}
	at, separator := list.Items[0].Start, d.separator(list)
	return Edit{at, at, strings.Join(tokens, separator) + separator}
}

// ReplaceBetween puts tokens in the place of the items between a list's items i and j.
func (d *Document) ReplaceBetween(list *Node, i, j int, tokens []string) (Edit, error) {
	separator := d.separator(list)
	edit := Edit{list.Items[i].End, list.Items[j].Start, separator}
	for _, token := range tokens {
		edit.Text += token + separator
	}
	return edit, d.checkNoComment(list.Items[i : j+1])
}

// Shift removes the first n items of a list.
func (d *Document) Shift(list *Node, n int) (Edit, error) {
	edit := Edit{Start: list.Items[0].Start}
	if n < len(list.Items) {
		edit.End = list.Items[n].Start
		return edit, d.checkNoComment(list.Items[:n+1])
	}
	edit.End = list.Items[n-1].End
	if list.Block { // which cannot be empty
		edit.Start, edit.Text = list.Start, "  []"
		if before := strings.TrimRight(d.Text[:list.Start], whitespace); !strings.Contains(before[lineStart(before, len(before)):], "#") {
			edit.Start, edit.Text = len(before), " []"
		}
		return edit, d.checkNoComment(list.Items)
	}
	// Prepend leaves no comma behind and no space in front; another program's layout may.
	next := skip(d.Text, edit.End, whitespace+",")
	edit.End += strings.LastIndexByte(d.Text[edit.End:next], ',') + 1
	if front := d.Text[list.Start+1 : edit.Start]; front != "" && strings.TrimSpace(front) == "" && d.Text[next] == ']' {
		edit.Start, edit.End = list.Start+1, next
	}
	return edit, d.checkNoComment(list.Items)
}

// AddList adds a key with a list of tokens after a member whose value is a scalar.
// The list has one space inside each bracket, which an empty list that Prepend filled
// never has: by that [Document.RemoveList] knows it again.
func (d *Document) AddList(after *Member, key string, tokens []string) Edit {
	member := d.Text[after.start:after.nameStart]
	switch {
	case d.Language == TOML:
		member += key + " = "
	case d.Text[after.start] == '"':
		member += Quote(key) + ": "
	default:
		member += key + ": "
	}
	member += "[ " + strings.Join(tokens, ", ") + " ]"
	if after.inline {
		return Edit{after.Value.End, after.Value.End, d.comma(after.start) + member}
	}
	end := lineEnd(d.Text, after.Value.End)
	return Edit{end, end, d.newLineAt(after.start) + member}
}

// RemoveList undoes [Document.AddList], and reports false for a list that it did not add.
func (d *Document) RemoveList(after, added *Member) (Edit, bool) {
	list := added.Value
	first, last := list.Items[0], list.Items[len(list.Items)-1]
	start := after.Value.End
	if !after.inline {
		start = lineEnd(d.Text, start)
	}
	ours := start <= added.start && strings.Trim(d.Text[start:added.start], whitespace+",") == "" &&
		d.Text[list.Start:first.Start] == "[ " && strings.HasPrefix(d.Text[last.End:], " ]") && d.checkNoComment(list.Items) == nil
	return Edit{Start: start, End: last.End + len(" ]")}, ours
}

// ErrComment means that an edit would have removed a comment.
var ErrComment = errors.New("a comment is in the way")

// checkNoComment checks that only punctuation stands between the items.
func (d *Document) checkNoComment(items []*Node) error {
	for i := 1; i < len(items); i++ {
		if strings.Trim(d.Text[items[i-1].End:items[i].Start], whitespace+",-") != "" {
			return ErrComment
		}
	}
	return nil
}

// separator returns what stands between two items of a list that has some.
func (d *Document) separator(list *Node) string {
	if list.Block {
		return d.newLineAt(list.Start) + "- "
	}
	return d.comma(list.Items[0].Start)
}

// comma returns what should follow the item at offset: a new line if it begins one.
func (d *Document) comma(offset int) string {
	if before := strings.TrimRight(d.Text[:offset], " \t"); strings.HasSuffix(before, "\n") || strings.HasSuffix(before, "\r") {
		return "," + d.newLineAt(offset)
	}
	return ", "
}

// newLineAt returns a line end like the nearest one, and indentation up to offset's column.
func (d *Document) newLineAt(offset int) string {
	start := lineStart(d.Text, offset)
	indent := d.Text[start:offset]
	if strings.TrimSpace(indent) != "" { // the dash of a YAML list
		indent = strings.Repeat(" ", utf8.RuneCountInString(indent))
	}
	if start == 0 {
		start = skip(d.Text, lineEnd(d.Text, offset), "\r\n")
	}
	for _, end := range []string{"\r\n", "\r"} {
		if strings.HasSuffix(d.Text[:start], end) {
			return end + indent
		}
	}
	return "\n" + indent
}
