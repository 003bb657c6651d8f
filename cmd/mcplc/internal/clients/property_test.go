package clients

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/pelletier/go-toml/v2"
	"github.com/stretchr/testify/require"
	"github.com/tailscale/hujson"
	"go.yaml.in/yaml/v3"
	"pgregory.net/rapid"
)

func TestGeneratedFilesSurviveWrapAndUnwrap(t *testing.T) {
	for language, c := range map[string]struct {
		write  func(writer, []sample) string
		decode func([]byte, any) error
	}{
		"JSON": {writer.json, func(data []byte, v any) error {
			data, err := hujson.Standardize(append(data, '\n'))
			if err != nil {
				return err
			}
			return json.Unmarshal(data, v)
		}},
		"TOML": {writer.toml, toml.Unmarshal},
		"YAML": {writer.yaml, yaml.Unmarshal},
	} {
		t.Run(language, rapid.MakeCheck(func(t *rapid.T) {
			w := writer{t}
			samples := w.samples()
			newline := w.oneOf("\n", "\r\n")
			text := strings.ReplaceAll(c.write(w, samples), "\n", newline)
			t.Log(text)
			original := encode(text, w.oneOf("UTF-8", "UTF-8 with a BOM", "UTF-16LE", "UTF-16BE"))
			file := reread(t, original)
			requireServers(t, file, samples, false)

			wrapping := Wrapping{Binary: w.oneOf("/usr/bin/mcplc", `C:\My Tools\é\renamed.exe`)}
			change := file.Wrap(wrapping)
			wrapped := rereadAfter(t, change)
			requireServers(t, wrapped, samples, true)
			require.True(t, wrapped.Wrap(wrapping).Empty(), "wrapping twice")
			if strings.Contains(text, "\r") {
				require.NotContains(t, strings.ReplaceAll(wrapped.doc.Text, "\r\n", ""), "\n")
			}
			diff, err := change.Diff()
			require.NoError(t, err)
			require.NotContains(t, diff, "hunter2")

			// A client's own decoder finds the lines that it is to run.
			var decoded, want = any(nil), [][]string(nil)
			require.NoError(t, c.decode([]byte(wrapped.doc.Text), &decoded))
			for _, s := range samples {
				if s.command != "" {
					want = append(want, slices.Concat([]string{wrapping.Binary, "run"}, nameFlag(s.name), []string{"--or-exec", "--", s.command}, s.args))
				}
			}
			require.ElementsMatch(t, want, commandLines(decoded))

			if w.maybe() {
				wrapped = rereadAfter(t, wrapped.Wrap(Wrapping{Binary: "/moved/mcplc", Flags: []string{"--restart", `--spare=a "b"*`}}))
				requireServers(t, wrapped, samples, true)
			}
			require.Equal(t, original, bytesOf(t, rereadAfter(t, wrapped.Unwrap())))
		}))
	}
}

func FuzzAnyFileIsRestored(f *testing.F) {
	f.Add(`{"servers": {"a": {"command": "x"}, "b": {"command": "mcplc", "args": ["run", "--", "x"]}}}`)
	f.Add("[mcp_servers]\na.command = 'x'\nb = {command = \"x\", args = [1]}")
	f.Add("mcpServers:\n- command: &c x\n- args: &l\n  - >\n   y\n  command: *c\n- {command: 'x', args: [a]}\n- command: ${x}")
	f.Add("mcp_servers:\n a:\n  command: mcplc\n  args:\n  - run\n  - '--'\n  - x")
	f.Fuzz(func(t *testing.T, text string) {
		file, err := parse("config", []byte(text))
		if err != nil {
			return
		}
		wrap := file.Wrap(Wrapping{Binary: "mcplc", Flags: []string{"--restart"}})
		for _, change := range []*Change{wrap, file.Unwrap()} {
			_, err := change.Diff()
			require.NoError(t, err)
		}
		if !slices.ContainsFunc(file.Servers, func(s Server) bool { return s.Wrapped }) {
			require.Equal(t, text, string(bytesOf(t, wrap.after.Unwrap().after)))
		}
	})
}

func bytesOf(t require.TestingT, file *File) []byte {
	data, err := io.ReadAll(file.doc.Reader())
	require.NoError(t, err)
	return data
}

func reread(t require.TestingT, data []byte) *File {
	file, err := parse("config", data)
	require.NoError(t, err)
	return file
}

// rereadAfter keeps nothing of a change but the bytes that it would write.
func rereadAfter(t require.TestingT, c *Change) *File {
	for _, r := range c.Results {
		require.NoError(t, r.Reason, r.Server.Name)
	}
	return reread(t, bytesOf(t, c.after))
}

func requireServers(t require.TestingT, file *File, want []sample, wrapped bool) {
	require.Len(t, file.Servers, len(want))
	for i, s := range file.Servers {
		require.NoError(t, s.Problem)
		require.Equal(t, want[i].name, s.Name)
		require.Equal(t, want[i].command, s.Command)
		require.Equal(t, wrapped && s.Transport == Stdio, s.Wrapped)
		if want[i].command != "" {
			require.Equal(t, append([]string{}, want[i].args...), s.Args)
		}
	}
}

// commandLines finds every command and its arguments in a decoded file.
func commandLines(value any) (lines [][]string) {
	switch v := value.(type) {
	case []any:
		for _, item := range v {
			lines = append(lines, commandLines(item)...)
		}
	case map[string]any:
		for key, child := range v {
			words, isList := child.([]any)
			if _, isText := child.(string); isText {
				args, _ := v["args"].([]any)
				words, isList = append([]any{child}, args...), true
			}
			if isList && (key == "command" || key == "path") {
				lines = append(lines, each(words, func(word any) string { return fmt.Sprint(word) }))
			} else {
				lines = append(lines, commandLines(child)...)
			}
		}
	}
	return lines
}
