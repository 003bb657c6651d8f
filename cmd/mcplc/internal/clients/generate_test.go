package clients

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"

	"go.yaml.in/yaml/v3"
	"pgregory.net/rapid"
)

// sample is what a generated entry means.
type sample struct {
	name    string
	command string   // empty for a remote server
	args    []string // nil for no args key
}

// writer draws one of the many ways to write the same entries.
type writer struct{ *rapid.T }

func (w writer) oneOf(choices ...string) string { return rapid.SampledFrom(choices).Draw(w.T, "form") }

func (w writer) maybe() bool { return rapid.Bool().Draw(w.T, "maybe") }

func (w writer) samples() []sample {
	word := rapid.OneOf(
		rapid.SampledFrom([]string{"-y", "--", "run", "8080", "0.5", "", "a b", "${V:-x}", "# no", "// no", "null", "it's", "]", "😀"}),
		rapid.StringOfN(rapid.RuneFrom([]rune("ab -:,#'\"\\[]{}$=*&\t\né\u2028\u007f")), 0, 6, -1))
	var samples []sample
	for _, name := range rapid.SliceOfNDistinct(word, 1, 3, rapid.ID).Draw(w.T, "names") {
		s := sample{name: name, command: w.oneOf("npx", "/opt/My Tools/serve", `C:\Program Files\x.exe`, "${BIN}/a,b", "~/é'", "")}
		if w.maybe() {
			s.args = append([]string{}, rapid.SliceOfN(word, 0, 3).Draw(w.T, "args")...)
		}
		samples = append(samples, s)
	}
	return samples
}

// members returns an entry's keys and values in any order.
func (w writer) members(s sample, scalar func(string) string, list func([]string) string, env string) [][2]string {
	members := [][2]string{{"env", env}, {"url", `"https://example.com/mcp"`}}
	if s.command != "" {
		members[1] = [2]string{"command", scalar(s.command)}
		if s.args != nil {
			members = append(members, [2]string{"args", list(s.args)})
		}
	}
	return rapid.Permutation(members).Draw(w.T, "order")
}

// enclose writes items between brackets, with one of the gaps wherever one may stand.
func (w writer) enclose(brackets string, items []string, gaps ...string) string {
	text := brackets[:1]
	for i, item := range items {
		text += w.oneOf(gaps...) + item + w.oneOf(gaps...)
		if i < len(items)-1 || w.maybe() {
			text += ","
		}
	}
	return text + w.oneOf(gaps...) + brackets[1:]
}

func each[T any](items []T, write func(T) string) []string {
	var out []string
	for _, item := range items {
		out = append(out, write(item))
	}
	return out
}

func (w writer) quoted(s string) string {
	if s == "8080" || s == "0.5" {
		return w.oneOf(s, `"`+s+`"`)
	}
	return strings.ReplaceAll(strconv.Quote(s), `\x7f`, `\u007f`)
}

func (w writer) key(s string) string {
	return `"` + strings.TrimSuffix(strings.TrimPrefix(w.quoted(s), `"`), `"`) + `"`
}

func (w writer) json(samples []sample) string {
	gaps := []string{"", " ", "\n\t\t", " /* , ] é */ ", " // \"args\": [\n  "}
	list := func(words []string) string { return w.enclose("[]", each(words, w.quoted), gaps...) }
	object := func(members ...[2]string) string {
		return w.enclose("{}", each(members, func(m [2]string) string { return w.key(m[0]) + w.oneOf(":", " : ") + m[1] }), gaps...)
	}
	layout := w.oneOf("mcpServers", "servers", "mcp.servers", "context_servers", "mcp")
	var entries [][2]string
	for _, s := range samples {
		members := w.members(s, w.quoted, list, `{"TOKEN": "hunter2hunter2", "PORT": 1}`)
		entry := object(members...)
		switch at := slices.IndexFunc(members, func(m [2]string) bool { return m[0] == "command" }); {
		case at >= 0 && layout == "mcp":
			entry = object([2]string{"command", list(append([]string{s.command}, s.args...))})
		case at >= 0 && layout == "context_servers":
			members[at][0] = "path"
			entry = object([2]string{"command", object(members...)})
		}
		entries = append(entries, [2]string{s.name, entry})
	}
	return w.oneOf("", "// é\n") + object([2]string{layout, object(entries...)}) + w.oneOf("", "\n", " // end")
}

func (w writer) toml(samples []sample) string {
	scalar := func(s string) string {
		if strings.ContainsAny(s, "'\n\u007f") {
			return w.quoted(s)
		}
		return w.oneOf(w.quoted(s), "'"+s+"'", "'''\n"+s+"'''")
	}
	list := func(words []string) string { return w.enclose("[]", each(words, scalar), "", " ", "\n  ", " # , ]\n") }
	text, form := "", w.oneOf("header", "dotted", "inline")
	if form == "inline" {
		text = "[mcp_servers]"
	}
	for _, s := range samples {
		members := each(w.members(s, scalar, list, `{ TOKEN = "hunter2hunter2" }`), func(m [2]string) string {
			return w.oneOf(m[0], `"`+m[0]+`"`) + w.oneOf("=", " = ") + m[1]
		})
		prefix := w.oneOf("", "\t")
		switch form {
		case "header":
			text += "\n[mcp_servers." + w.key(s.name) + "]"
		case "dotted":
			prefix += "mcp_servers . " + w.key(s.name) + "."
		default:
			members = []string{w.key(s.name) + " = { " + strings.Join(members, ", ") + " }"}
		}
		for _, member := range members {
			text += "\n" + prefix + member + w.oneOf("", "  ", " # é")
		}
	}
	return text + w.oneOf("", "\n")
}

func (w writer) yaml(samples []sample) string {
	scalar := func(format string) func(string) string {
		return func(s string) string {
			forms := []string{w.quoted(s)}
			for _, form := range []string{s, "'" + strings.ReplaceAll(s, "'", "''") + "'"} {
				var got []string
				err := yaml.Unmarshal(fmt.Appendf(nil, format, form), &got)
				if err == nil && slices.Equal(got, []string{s, "z"}) && !strings.ContainsAny(s, "\n\u2028") && strings.TrimRight(form, "-:") == form {
					forms = append(forms, form)
				}
			}
			return w.oneOf(forms...)
		}
	}
	inBlock, inFlow := scalar("- %s\n- z"), scalar("[%s, z]")
	flow := func(words []string) string {
		return w.enclose("[]", each(words, inFlow), "", " ", "\n      ", " # ]\n      ")
	}
	list := func(words []string) string {
		if len(words) == 0 || w.maybe() {
			return w.oneOf("", "&unused ") + flow(words)
		}
		dash := w.oneOf("\n    - ", "\n      -   ", " # é\n\n      - ")
		return dash + strings.Join(each(words, inBlock), dash)
	}
	const env = "{TOKEN: hunter2hunter2}"
	pair := func(m [2]string) string { return m[0] + ": " + m[1] }
	text := w.oneOf("", "---\n", "# é\n") + w.oneOf("mcp_servers:", "mcpServers:")
	asList := strings.HasSuffix(text, "mcpServers:")
	for _, s := range samples {
		lead, opening, named := "\n  "+w.key(s.name)+":", "\n    ", []string{}
		if asList {
			lead, opening, named = "\n  -", " ", []string{"name: " + w.key(s.name)}
		}
		if w.maybe() {
			text += lead + " {" + strings.Join(append(each(w.members(s, inFlow, flow, env), pair), named...), ", ") + "}"
			continue
		}
		text += lead + opening + strings.Join(append(each(w.members(s, inBlock, list, env), pair), named...), w.oneOf("\n    ", "  # é\n    "))
	}
	return text + w.oneOf("", "  ", "\n")
}

// encode stores text as an editor might.
func encode(text, as string) []byte {
	order := map[string]binary.AppendByteOrder{"UTF-16LE": binary.LittleEndian, "UTF-16BE": binary.BigEndian}[as]
	if as != "UTF-8" {
		text = "\uFEFF" + text
	}
	if order == nil {
		return []byte(text)
	}
	var data []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		data = order.AppendUint16(data, unit)
	}
	return data
}
