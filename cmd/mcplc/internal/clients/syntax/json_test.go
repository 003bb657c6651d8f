package syntax

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
	"github.com/tailscale/hujson"
)

func keepAll([]string) Keep { return KeepAll }

func TestAFilterDropsNodesButNoCheck(t *testing.T) {
	filter := func(keys []string) Keep {
		switch {
		case len(keys) < 2:
			return KeepSome
		case keys[1] == "want":
			return KeepAll
		}
		return KeepNone
	}
	doc, err := Parse("", []byte(`{"a": {"no": {"want": 1}, "want": [{"b": "c"}]}, "d": {"no": "secret"}, "e": [2], "f": true}`), filter)
	require.NoError(t, err)
	want, err := Parse("", []byte(`{"a": {"want": [{"b": "c"}]}}`), keepAll)
	require.NoError(t, err)
	require.True(t, Equal(want.Root, doc.Root, nil))
	masked, err := doc.Mask([]*Node{doc.Root.Get("a").Get("want").Items[0].Get("b")})
	require.NoError(t, err)
	require.Equal(t, `{"a": {"no": {"want": "***"}, "want": [{"b": "c"}]}, "d": {"no": "***"}, "e": ["***"], "f": true}`, masked)

	for text, want := range map[string]string{`{"a": {"no": [1 2]}}`: "column 17", `{"a": {"no": {"b": 1, "b": 2}}}`: "duplicate key"} {
		_, err := Parse("", []byte(text), filter)
		require.ErrorContains(t, err, want)
	}
}

// decoded returns what encoding/json makes of the same value, with numbers as written.
func decoded(n *Node) any {
	switch n.Kind {
	case String:
		return n.Text
	case Number:
		return json.Number(n.Text)
	case Bool:
		return n.Text == "true"
	case List:
		items := []any{}
		for _, item := range n.Items {
			items = append(items, decoded(item))
		}
		return items
	case Map:
		members := map[string]any{}
		for _, m := range n.Members {
			members[m.Key] = decoded(m.Value)
		}
		return members
	default:
		return nil
	}
}

func FuzzJSONAgreesWithALibrary(f *testing.F) {
	for _, seed := range []string{
		`{"a": [1, -0.5e+3, "\u00e9\n", true, null,], /* c */ "b": {},} // d`, `[,]`, `[1,,]`, `{,}`, `{"a"}`, `{"a":}`, `{"a" 1}`, `{1: 2}`,
		`[01]`, `[1.]`, `[nul]`, `["\x"]`, "[\"\t\"]", `["a\"]`, `"`, `[1] 2`, `[1/*/]`, `[1/**/]`, `[1}`, `[/]`, `[`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if !utf8.ValidString(text) || strings.ContainsAny(text, "\x00\u2028\u2029") { // the library refuses the last two in a comment
			return
		}
		root, err := (&jsonReader{text: text, filter: keepAll}).document()
		if err == nil && root.End == 0 || err != nil && !strings.Contains(err.Error(), "invalid JSON") {
			return // unlike the library, it takes an empty file and refuses duplicate keys and deep nesting
		}
		standard, wantErr := hujson.Standardize([]byte(strings.ReplaceAll(text, "\r", "\n") + "\n"))
		require.Equal(t, wantErr == nil, err == nil, "%v, %v", wantErr, err)
		if err == nil {
			var want any
			decoder := json.NewDecoder(strings.NewReader(string(standard)))
			decoder.UseNumber()
			require.NoError(t, decoder.Decode(&want))
			require.Equal(t, want, decoded(root))
		}
	})
}
