package text

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
)

// Suggest returns `did you mean "a" or "b"?` with up to three of the names that
// resemble word, the closest first, or "" if none does.
func Suggest(word string, names []string) string {
	word = strings.ToLower(word)
	length := utf8.RuneCountInString(word)
	distance := map[string]int{}
	var alike []string
	for _, name := range names {
		lower := strings.ToLower(name)
		d := levenshtein.ComputeDistance(word, lower)
		if _, seen := distance[name]; !seen && (d <= min(2, length/2) || length >= 3 && strings.Contains(lower, word)) {
			distance[name], alike = d, append(alike, name)
		}
	}
	if len(alike) == 0 {
		return ""
	}
	slices.SortFunc(alike, func(a, b string) int { return cmp.Or(distance[a]-distance[b], cmp.Compare(a, b)) })
	alike = alike[:min(3, len(alike))]
	for i, name := range alike {
		alike[i] = strconv.Quote(name)
	}
	return "did you mean " + strings.Join(alike, " or ") + "?"
}
