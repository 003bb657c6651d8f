package redact

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
)

const (
	base16 = "0123456789abcdef"
	base62 = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
)

// dice make the same samples in every run.
type dice struct{ *rand.Rand }

func newDice() dice { return dice{rand.New(rand.NewPCG(1, 2))} }

func (d dice) pick(choices ...string) string { return choices[d.IntN(len(choices))] }

func (d dice) text(alphabet string, length int) string {
	text := make([]byte, length)
	for i := range text {
		text[i] = alphabet[d.IntN(len(alphabet))]
	}
	return string(text)
}

func (d dice) uuid() string {
	h := d.text(base16, 32)
	return strings.Join([]string{h[:8], h[8:12], h[12:16], h[16:20], h[20:]}, "-")
}

func (d dice) key() string {
	return d.pick(d.text(base62, 24+d.IntN(40)), d.text(base62+"-_", 43), d.text(base16, 32), d.text(base16, 40), d.uuid())
}

// password is what a person or a password manager makes up.
func (d dice) password(punctuation string) string {
	return d.pick("2024", "Summer", d.text(base62, 3)) + d.text(punctuation, 1) + d.text(base62, 7) + "7"
}

func (d dice) amid(text string) string {
	return d.pick("", "error: ", "2026-01-02T03:04:05Z INFO sent ", "\x1b[31mfailed\x1b[0m\n") + text + d.pick("", "\n", " (try 2)")
}

func TestPlantedSecretsNeverPass(t *testing.T) {
	d := newDice()
	for range 3000 {
		name := d.pick("password", "PWD", "api_key", "X-Api-Key", "GITHUB_TOKEN", "clientSecret", "Authorization")
		secret := d.pick(d.key(), d.password("!#$%*+-./:=?@^_~"))
		q := d.pick(`"`, `'`, "`", `\"`)
		quoted := fmt.Sprintf(d.pick("%s", "b%s", "Some(%s)", "SecretStr(%s)", "[%s]"), q+secret+q)
		password, key := d.password("#/?@:!%"), d.key()
		for text, planted := range map[string]string{
			name + "=" + d.pick(secret, quoted):                                          secret,
			name + d.pick(": ", " = ", " := ") + d.pick(secret, quoted):                  secret,
			q + name + q + d.pick(":", ": ", " => ", ", ", ",\n  ", "] = ") + quoted:     secret,
			"server --" + name + d.pick(" ", "=") + d.pick(secret, q+secret+q):           secret,
			"Server=db;UID=u;" + name + "=" + d.pick(secret, "{"+secret+"}") + ";Port=1": secret,
			d.pick("postgresql", "redis", "mongodb+srv") + "://u:" + password + "@db/x":  password,
			"https://example.com" + d.pick("/", "/v2/", "/mcp?code=", "/?k=") + key:      key,
			"https://example.com/s/" + key + d.pick("/sse", "?x=1", ".json"):             key,
		} {
			text = d.amid(text)
			args := []string{"sh", "-c", text}
			for _, clean := range []string{New(nil, nil).Text(text), New(nil, args).Args(args)[2]} {
				for _, half := range []string{planted[:8], planted[len(planted)-8:]} {
					require.NotContains(t, clean, half, text)
				}
			}
		}
	}
}

func TestPartsOfKnownSecretsNeverPass(t *testing.T) {
	d := newDice()
	for range 1000 {
		key := d.text(base62, 32+d.IntN(100))
		variable := fmt.Sprintf(d.pick("API_KEY=%s", "AUTH=me:%s", `CREDENTIALS={"a":"%s"}`, "URL=https://example.com/%s/mcp", "DB=UID=u;PWD=%s;A=b"), key)
		from := d.IntN(len(key) - 3*stride)
		part := key[from : from+3*stride+d.IntN(len(key)-from-3*stride)]
		require.NotContains(t, New([]string{variable}, nil).Text(d.amid(part+"...")), part[stride:2*stride+1], variable)
	}
}

func TestOrdinaryTextStaysReadable(t *testing.T) {
	d := newDice()
	env := []string{"PWD=/home/me/project", "API_KEY=" + d.key(), "DATABASE_URL=postgres://me:" + d.password("#") + "@db/shop"}
	for range 1000 {
		word := func() string {
			return d.pick("src", "node_modules", "server-everything", "StreamableHTTPServerTransport", "python3.12", "x86_64-unknown-linux-gnu",
				"Getting-Started-With-The-API", "getElementsByTagName", "ERR_MODULE_NOT_FOUND", "oauth2client", "2026-01-02", "v1.20.3", "@scope")
		}
		path, id := "/"+word()+"/"+word()+"/"+word(), d.pick(d.uuid(), d.text(base16, 16), d.text(base16, 40), d.text(base16, 64))
		for _, text := range []string{
			id, path, "PWD=" + path, "/home/me/project" + path + "/" + id, "/tmp/" + d.text(base62, 20), `C:\Users\me\` + id,
			"at load (file:///home/me/.npm/_npx/" + id + path + ".js:10:5)", "ghcr.io/a/b@sha256:" + d.text(base16, 64),
			"request_id=" + id, `{"id":"` + id + `","code":-32000}`, "exit code=127", "--port 8080 -v " + path + ":/data:ro",
			"https://example.com" + path, "http://localhost:3000" + path + "?page=2&code=404", "postgres://db:5432/shop?user=me@example.com",
			"https://github.com/a/b/commit/" + id, "git+https://github.com/a/b@" + id, "https://example.com/jobs?job_id=" + id,
		} {
			text = d.amid(text)
			args := strings.Split(text, " ")
			r := New(env, args)
			require.Equal(t, text, r.Text(text))
			require.Equal(t, args, r.Args(args))
		}
	}
}

// eachString calls visit with each plain string in v, after filling its pointers and lists.
func eachString(v reflect.Value, path string, visit func(path string, v reflect.Value)) {
	switch {
	case v.Type() == reflect.TypeFor[string]():
		visit(path, v)
	case v.Kind() == reflect.Pointer:
		if v.IsNil() {
			v.Set(reflect.New(v.Type().Elem()))
		}
		eachString(v.Elem(), path, visit)
	case v.Kind() == reflect.Slice:
		if v.IsNil() {
			v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		}
		eachString(v.Index(0), path, visit)
	case v.Kind() == reflect.Struct:
		for i := range v.NumField() {
			if field := v.Type().Field(i); field.IsExported() {
				eachString(v.Field(i), path+"."+field.Name, visit)
			}
		}
	}
}

// A new field of text fails this test until the gate takes it, or it is listed here.
func TestTheGateTakesEveryText(t *testing.T) {
	keys := []string{"Scope", "Server", "Cleanup"}
	ours := []string{"Containers", "Clock", "Place", "Zone", "Version", "File"}
	const planted = "hunter2-planted"
	var e events.Event
	eachString(reflect.ValueOf(&e), "", func(_ string, v reflect.Value) { v.SetString(planted) })
	clean := New([]string{"TOKEN=" + planted}, nil).Event(e)

	eachString(reflect.ValueOf(&clean), "", func(path string, v reflect.Value) {
		if slices.Contains(slices.Concat(keys, ours), strings.Split(path, ".")[1]) {
			assert.Equal(t, planted, v.String(), path)
		} else {
			assert.Equal(t, Mask, v.String(), path)
		}
	})
	eachString(reflect.ValueOf(&e), "", func(path string, v reflect.Value) { assert.Equal(t, planted, v.String(), "the caller's %s", path) })
}

// BenchmarkRepeats shows a rule that looks back or ahead without end: its speed falls with the size.
func BenchmarkRepeats(b *testing.B) {
	for _, unit := range []string{
		"GET /api/items?page=2 200 in 12 ms\n", "sk-", "key=/a.b/", "PWD=/", "token:", `key:"`, "-p a ", "a://", "://a:@", "PRIVATE KEY ",
		"-----", "@tcp(", "key: a(", "\x1b[1", "<password> ", "'a',", ";key=$A ", "key={", "code=", "a]", "key:;", ";key={", ";key=a:", "?key=", "--token -",
	} {
		for _, size := range []int{16 << 10, 256 << 10} {
			text, r := strings.Repeat(unit, size/len(unit)), New([]string{"TOKEN=" + body}, nil)
			b.Run(fmt.Sprintf("%q/%d", unit, size), func(b *testing.B) {
				b.SetBytes(int64(len(text)))
				for b.Loop() {
					r.Text(text)
				}
			})
		}
	}
}
