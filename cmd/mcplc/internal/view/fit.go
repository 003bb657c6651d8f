package view

import (
	"io"
	"os"
	"slices"
	"unicode/utf8"

	"golang.org/x/term"
)

// Width returns the columns of a terminal, or 0 for any other writer.
func Width(w io.Writer) int {
	file, ok := w.(*os.File)
	if !ok {
		return 0
	}
	width, _, err := term.GetSize(int(file.Fd()))
	if err != nil {
		return 0
	}
	return width
}

// Fit narrows a table, whose first row is its header, until it is less wide than a terminal. Empty
// columns go first, and then those that are named, in that order. A width of 0 is no limit.
func Fit(table [][]string, width int, dispensable ...string) [][]string {
	var empty []string
	for i, name := range table[0] {
		if !slices.ContainsFunc(table[1:], func(row []string) bool { return row[i] != "-" }) {
			empty = append(empty, name)
		}
	}
	for _, name := range slices.Concat(empty, dispensable) {
		i := slices.Index(table[0], name)
		if width == 0 || i < 0 || widthOf(table) < width {
			continue
		}
		for r := range table {
			table[r] = slices.Delete(table[r], i, i+1)
		}
	}
	return table
}

func widthOf(table [][]string) int {
	const gap = 2
	sum := -gap
	for i := range table[0] {
		widest := 0
		for _, row := range table {
			widest = max(widest, utf8.RuneCountInString(row[i]))
		}
		sum += gap + widest
	}
	return sum
}
