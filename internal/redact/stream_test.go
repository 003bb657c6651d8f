package redact

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAStreamHidesSecretsHoweverTheyAreSplit(t *testing.T) {
	const full, last = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7VJTUt9Us8cKj", "Zq8xLw3Tn5Y="
	key := func(prefix string) string {
		return prefix + strings.Join([]string{"-----BEGIN PRIVATE" + " KEY-----", full, full, full, full, full, last, "-----END PRIVATE KEY-----"}, "\n"+prefix)
	}
	for name, c := range map[string]struct {
		text    string
		secrets []string
	}{
		"known":              {"bad key correct-horse-battery", []string{"corr", "battery"}},
		"known on two lines": {"have first half\nsecond half", []string{"first", "second"}},
		"token":              {"using ghp_" + "Zq8xLw3Tn5Yb7Kd2Mf9Rs4Vh", []string{"Zq8", "Rs4Vh"}},
		"named":              {"password=hunter2222", []string{"hunt"}},
		"named a line above": {"{\"api_key\":\n  \"hunter2222\"}", []string{"hunt"}},
		"coloured":           {"\x1b[1mpassword\x1b[0m=hunter2222", []string{"hunt"}},
		"url":                {"postgres://me:hunter2222@db/x", []string{"hunt"}},
		"key":                {key(""), []string{"MIIE", "Us8cKj", "Zq8"}},
		"logged key":         {key("INFO app: "), []string{"MIIE", "Us8cKj", "Zq8"}},
	} {
		t.Run(name, func(t *testing.T) {
			text := "before\n" + c.text + "\nall is well\n"
			for size := 1; size <= len(text); size++ {
				stream := New([]string{"API_KEY=correct-horse-battery", "SECRET=first half\nsecond half"}, nil).Stream()
				var lines, glimpses string
				for from := 0; from < len(text); from += size {
					lines += stream.Lines([]byte(text[from:min(len(text), from+size)]))
					glimpses += "\n" + stream.Unfinished()
				}
				for _, secret := range c.secrets {
					if !assert.NotContains(t, lines+glimpses, secret, "in pieces of %d", size) {
						return
					}
				}
				assert.Regexp(t, `(?s)^before\n.*all is well\n$`, lines)
			}
		})
	}
}

func TestAStreamShowsAPrompt(t *testing.T) {
	for _, prompt := range []string{"Open https://github.com/login/device and enter WDJB-MJHT", "code: 482913", "Go to http://localhost:8080/login", "at http://localhost:8080"} {
		stream := New(nil, nil).Stream()
		assert.Empty(t, stream.Lines([]byte(prompt)))
		assert.Equal(t, prompt, stream.Unfinished())
		assert.Equal(t, prompt+"\n", stream.Lines([]byte("\n")))
	}
}

func TestAStreamCutsAnEndlessLineAndTheEdgesOfAGap(t *testing.T) {
	stream := New(nil, nil).Stream()
	for range 100 {
		assert.Empty(t, stream.Lines([]byte(strings.Repeat("word ", 1000))))
	}
	lines := stream.Lines([]byte("\nnext\npassword="))
	assert.Less(t, len(lines), maxLine+100)
	assert.True(t, strings.HasSuffix(lines, "word [cut]\nnext\n"))
	stream.Skip()
	assert.Equal(t, "\nlater\n", stream.Lines([]byte("ter2222\nlater\n")))
}
