package syntax

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestErrorsHaveAPlace(t *testing.T) {
	for _, c := range []struct{ name, text, want string }{
		{"a", "{\r\n \"é\": 1 \"b\": 2}", "line 2, column 9: invalid JSON"},
		{"a", `{"a": "C:\secret"}`, `line 1, column 7: invalid JSON: this string lacks its closing quote, or has a tab or a bad escape (write \ as \\)`},
		{"a", "{\"a\": [\n", "line 2, column 1: invalid JSON: the file ends too early"},
		{"a", "{“a”: 1}", "line 1, column 2: invalid JSON: this is a curly quote"},
		{"a", "a:\u00a0b\nc: d\n", "invalid YAML: there is a no-break space"},
		{"a", "```json\n{}\n```", "line 1, column 1: this is a Markdown code fence"},
		{"a", "{} /* open", "line 1, column 4: invalid JSON: this comment is never closed"},
		{"a.json", `"mcpServers": {}`, "line 1, column 13: invalid JSON"},
		{"a", "{\"a\": 1,\n \"\\u0061\": 2}", `line 2, column 2: duplicate key "a"`},
		{"a", "{\"a\": \"\xe9\"}", "line 1, column 8: this is not UTF-8"},
		{"a", "\xff\xfe{\x00}", "line 1, column 2: this is not UTF-8 or UTF-16"},
		{"a", "\xff\xfe{\x00\x00\xd8}\x00", "line 1, column 2: this is not UTF-8 or UTF-16"},
		{"a", "\xef\xbb\xbf{\xe9", "line 1, column 2: this is not UTF-8"},
		{"a", "{\x00}\x00", "line 1, column 2: this is a zero byte, as in UTF-16 without a byte order mark"},
		{"a", "a = 1\n'é' = nope\n", "line 2, column 7: invalid TOML"},
		{"a", "[a]\nb = 1\nb = 2\n", `line 3, column 1: duplicate key "b"`},
		{"a", "[a.b]\n[a.b]\n", `line 2, column 4: duplicate key "b"`},
		{"a", "a = 1\n[a.b]\n", "line 2, column 2: invalid TOML"},
		{"a", "a:\n  b: 1\n  é: c: d\n", "line 3 or below: invalid YAML: mapping values are not allowed"},
		{"a", "a:\n\tb: 1\n", "line 2 or below: invalid YAML: it cannot be indented with tabs"},
		{"a", "a: 1\nb: *c\n", "invalid YAML: unknown anchor 'c'"},
		{"a", "a: 1\nb: \"open\nc: 2\n", "line 2 or below: invalid YAML: found unexpected end of stream"},
		{"a", "a: 1\nb: \x01\n", "invalid YAML: control characters are not allowed"},
		{"a", "a: &x [*x]\n", "line 1, column 8: invalid YAML: alias *x is inside its own anchor"},
		{"a", "a:\n  b: 1\n  b: 2\n", `line 3, column 3: duplicate key "b"`},
		{"a", "a: 1\n---\nb: 2\n", "line 3, column 1: a second YAML document"},
	} {
		_, err := Parse(c.name, []byte(c.text), keepAll)
		require.ErrorContains(t, err, c.want, "%q", c.text)
	}
}

func TestDepthIsLimited(t *testing.T) {
	lists := func(n int) string { return strings.Repeat("[", n-1) + strings.Repeat("]", n-1) }
	for name, nest := range map[string]func(int) string{
		"JSON":        func(n int) string { return `{"[[":` + lists(n) + "}" },
		"TOML":        func(n int) string { return "a = " + lists(n) },
		"dotted TOML": func(n int) string { return strings.Repeat("a.", n-1) + "a = 1" },
		"YAML":        func(n int) string { return "a: " + lists(n) },
	} {
		_, err := Parse("", []byte(nest(maxDepth)), keepAll)
		require.NoError(t, err, name)
		for _, depth := range []int{maxDepth + 1, 20 * maxDepth} {
			_, err = Parse("", []byte(nest(depth)), keepAll)
			require.ErrorContains(t, err, "nested over 1000 deep", name)
		}
	}
}

func TestContentDecidesTheLanguage(t *testing.T) {
	for _, c := range []struct {
		name, text string
		want       Language
	}{
		{"a.toml", `{"a": 1}`, JSON},
		{"a", "// c\r{\"a\": 1}\r// end", JSON},
		{"a.json", "# c\na = 1", TOML},
		{"a", "'b:c' = 2\na = 1", TOML},
		{"a.txt", "b: c=d\na: 1", YAML},
		{"a.yaml", "{a: 1}", YAML},
	} {
		doc, err := Parse(c.name, []byte(c.text), keepAll)
		require.NoError(t, err, c.text)
		require.Equal(t, c.want, doc.Language, c.text)
		require.Equal(t, "1", doc.Root.Get("a").Scalar())
	}
}

func TestAliasesAreNotExpanded(t *testing.T) {
	text := "a0: &a0 [x]\n"
	for i := range 100 {
		text += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	doc, err := Parse("", []byte(text), keepAll)
	require.NoError(t, err)
	other, err := Parse("", []byte(strings.Replace(text, "x", "y", 1)), keepAll)
	require.NoError(t, err)
	require.True(t, Equal(doc.Root, doc.Root, nil))
	require.False(t, Equal(doc.Root, other.Root, nil))
}

func FuzzScalarsLieWithinTheText(f *testing.F) {
	for _, seed := range []string{`{"a": [1, "b",], /* c */}`, "[a.b]\nc = ['d', {e = 1}]\n[[f]]", "a: &b !c 'd'\ne:\n- >\n f\n- [*b, g]\n<<: {h: }"} {
		f.Add([]byte(seed))
	}
	for _, marked := range []string{"\xef\xbb\xbf", "\xff\xfe", "\xfe\xff", "\xef\xbb\xbfa: \uFFFD", "\xfe\xff\x00#\xff\xfd"} {
		f.Add([]byte(marked))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		doc, err := Parse("", data, keepAll)
		if err != nil {
			return
		}
		again, err := io.ReadAll(doc.Reader())
		require.NoError(t, err)
		require.Equal(t, string(data), string(again))
		doc.Root.Walk(func(n *Node) bool {
			if n.Is(String, Number, Bool) {
				require.True(t, n.Start <= n.End && n.End <= len(doc.Text), "%+v", n)
			}
			return true
		})
	})
}
