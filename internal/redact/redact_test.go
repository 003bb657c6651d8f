package redact

import (
	"os"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// marked returns a sample without its «marks», and with the marked parts masked.
func marked(sample string) (input, want string) {
	for {
		before, rest, ok := strings.Cut(sample, "«")
		input, want = input+before, want+before
		if !ok {
			return input, want
		}
		var secret string
		secret, sample, _ = strings.Cut(rest, "»")
		input, want = input+secret, want+Mask
	}
}

// body makes samples that no secret scanner takes for real tokens.
var body = strings.Repeat("a1B2", 9)

var texts = []string{
	`export API_KEY=«abc» PGPASSWORD='«two words»'; exec server --token «t0p» --port 80`,
	`{"apiKey":"«a\"b»","user":"me","nested":"{\"client_secret\": \"«xyz»\"}","token":"«hunter»"}`,
	`{ password: '«p w»', 'X-Api-Key' => '«k»' }`,
	`['--api-key', '«abc»', '--port', '80']`,
	"Authorization: Bearer «abc»\nCookie: «a=b; c=d»\npassword: «swordfish»\n",
	`sent bearer «` + body + `» and token: «` + body + `»`,
	`postgres://me:«p@ss»@db:5432/x redis://:«a/b»@host https://«` + body + `»@example.com/r.git`,
	`dial root:«p@s:s»@tcp(db:3306)/app or "me:«pw»@unix(/run/db)/app", not root@tcp(db:3306)/app`,
	`GET https://example.com/mcp?profile=a&api_key=«abc»&x=1#top`,
	`bad «ghp_` + body + `», «sk-ant-api03-` + body + `». line\n«AKIA` + strings.Repeat("Z", 16) + `» «eyJ` + body + `.e30.sig»`,
	`https://hooks.slack.com/services/«T0/B0/x» failed, as did https://discord.com/api/webhooks/«1/x»`,
	`Command failed: /usr/bin/mysqldump -P3306 -uroot -p«hunter» shop; sshpass -p '«a b»' ssh -p 22 host; redis-cli -a «pw»`,
	`mysql -p«topsecret» shop`,
	`Server=x;UID=u;PWD=«two words»;Port=1 or Pwd={«a;b»} or PWD=«hunter» but PWD=C:\src`,
	`postgresql://u:«2024#x»@h mysql://u:«80/x?y»@h/db amqp://u:«a@b#c»@h https://u:«pw»@h/@scope/x?by=a@b`,
	`https://h/v3/«0f3a9c1e5b7d2468ace013579bdf2468»/mcp?code=«hunter»&state=«` + body + `» https://h/?code=404`,
	"[ 'X-Api-Key', '«abc»' ] (b'authorization', b'Bearer «x»') [\n  '--token',\n  '«y»'\n]",
	"password=b'«abc»' secret: Some(\"«abcd»\") map[Authorization:[Bearer «x»]] <password>«a b»</password> env['API_KEY'] = `«x»`",
	"«" + strings.Repeat("x7Kq+/Zr", 8) + "»",
	"-----BEGIN RSA PRIVATE KEY-----«\nProc-Type: 4\nMIIE\n»-----END RSA PRIVATE KEY----- is bad",
	"«IIE\nabc=\n»-----END PRIVATE KEY-----",
	"-----BEGIN PRIVATE KEY-----«\nMIIE»",

	`SyntaxError: Unexpected token: } in JSON; invalid token: expired`,
	`KeyError: 'name'; primary key: id; {"key":"colour"}; max_tokens=4096 author=me monkey=1`,
	`GITHUB_TOKEN: environment variable is required; --token is required; Basic authentication failed`,
	`at verify (/app/auth.js:10:5) /app/src/token.rs:12 auth::token::load /etc/passwd:1`,
	`npm_config_user_agent sk-learn-model-server task-` + body,
	`http://localhost:3000/@scope/x git@example.com:a/b.git ssh://git@example.com http://[::1]:80/a@b`,
	`TOKEN=$GITHUB_TOKEN KEY="${KEY}" AUTH=false PWD=/tmp TOKEN_FILE=t --key ./tls.pem --no-auth serve`,
	"mysql -p shop failed\nmkdir -pv x; docker run --name mysql -p3306:3306 x; sqlcmd -P is required",
	"-----BEGIN CERTIFICATE-----\nMIIE\n-----END CERTIFICATE----- no PRIVATE KEY found",
}

func TestText(t *testing.T) {
	r := New(nil, nil)
	for _, sample := range texts {
		input, want := marked(sample)
		assert.Equal(t, want, r.Text(input))
		assert.Equal(t, want, r.Text(want), "a second pass changes nothing")
	}
}

func TestColoursHideNoSecret(t *testing.T) {
	r := New([]string{"PIN_SECRET=tiny"}, nil)
	for _, sample := range []string{
		"{ password: \x1b[32m'«swordfish»'\x1b[39m }",
		"\x1b[3mapi_key\x1b[0m\x1b[2m=\x1b[0m«abc» sent",
		"bad \x1b[1;31m\x1b[K«ghp_" + body + "»\x1b[0m",
		"pin \x1b[1m«tiny»\x1b[0m",
		"\x1b[31merror\x1b[0m: no such file \x1b[",
	} {
		input, want := marked(sample)
		assert.Equal(t, want, r.Text(input))
		assert.Equal(t, want, r.Tail(input, 1000))
	}
}

func TestArgs(t *testing.T) {
	for _, sample := range []string{
		`server|--api-key|«a b»|--password=«c d»|-token|«-x9-»|--port|80`,
		`docker|run|-e|DB_PASS=«a b»|--env=TOKEN=«c d»|-e|GITHUB_TOKEN|image|-u|1000:1000`,
		`npx|mcp-remote|--header|Authorization: Bearer «x»|--header|X-Api-Key:«abc»|-H|X-Token|«y»|-u|me:«pw»`,
		`sh|-c|cd /srv && TOKEN=«abc» exec server --secret '«d e»'`,
		`server|--config|{"auth":{"token":"«abcdef»"},"port":1}|/data/«abcdef»`,
		`mysql|-uroot|-p«123456»|-P3306|shop`,
		`docker|exec|-i|db|C:\bin\mariadb-dump.exe|-p«a b»`,
		`sh|-c|mysql -u root -p'«a b»' && server`,
		`sshpass|-p|«secret»|ssh|-p|2222|-pq|host`,
		`redis-cli|-p|6379|-a|«secret»`,
		`server|-p«S3cretly»|-p«open!sesame»|-ume:«pw»|--user=me:«pw»|-u1000:1000`,
		`mysql|-p|shop|-port|3306`,
		`docker|run|--name|mysql|-p8080:80|-p127.0.0.1:53:53/udp|-p[::1]:80:80|-p$PORT|-p|3306:3306`,
		`mysql-mcp-server|-p3306|-port|-python3.12|-pluginPath|-profile=Dev1|-p/opt/App2/lib|-p2p|-url=http://a:b`,
		`server|--auth|--verbose|--no-auth|dir|--token-file|t|--max-tokens|9|@scope/auth-server:1.2`,
	} {
		input, want := marked(sample)
		args := strings.Split(input, "|")
		assert.Equal(t, strings.Split(want, "|"), New(nil, args).Args(args))
		assert.Equal(t, input, strings.Join(args, "|"), "the caller's slice is untouched")
	}
}

func TestKnownValuesReappear(t *testing.T) {
	r := New([]string{
		"MY_TOKEN=plain-looking", "DB_PASSWORD=a \"b\"&c", "PIN_SECRET=tiny", "DATABASE_URL=postgres://me:p%40ssw0rd@db/x",
		`HEADERS={"Authorization":"Bearer in-the-header"}`, "API_KEYS=first-key-1,second-key-2",
		"HOME=/home/me", "PWD=/srv/app", "SSH_AUTH_SOCK=/tmp/agent", "USE_AUTH=true",
	}, []string{"--secret", "from-a-flag"})
	input, want := marked(`x«plain-looking»x «a "b"&c» «a+%22b%22%26c» «tiny» destiny «p@ssw0rd» «in-the-header» ` +
		`«second-key-2» «from-a-flag» /home/me /srv/app /tmp/agent true`)
	assert.Equal(t, want, r.Text(input))
}

func TestTail(t *testing.T) {
	r := New([]string{"TOKEN=0123456789abcdef"}, nil)
	assert.Equal(t, Mask+" and "+Mask, r.Tail("89abcdef and 012345", 100))
	assert.Equal(t, Mask+" was refused", r.Tail("so ghp_"+body+" was refused", 30))
	assert.Equal(t, "éé", r.Tail("ééé", 5))
	assert.Equal(t, "xxxx", r.Tail(strings.Repeat("x", 16<<10), 4))
}

func FuzzRedactor(f *testing.F) {
	for _, sample := range texts {
		input, _ := marked(sample)
		f.Add(input, uint16(20), uint16(40))
	}
	f.Add("token\x1b[0m=\x1b[1mabc \x1b[", uint16(9), uint16(40))
	f.Fuzz(func(t *testing.T, s string, place, limit uint16) {
		const planted = "zq7-planted-9xk"
		cut := int(place) % (len(s) + 1)
		text := s[:cut] + planted + s[cut:]
		r := New([]string{s, "SOME_TOKEN=" + planted}, strings.Fields(s))
		tail := r.Tail(text, int(limit))
		require.LessOrEqual(t, len(tail), int(limit))
		require.True(t, utf8.ValidString(tail) || !utf8.ValidString(text) || !utf8.ValidString(s))
		for _, clean := range append(r.Args([]string{s, text}), r.Text(text), tail) {
			require.NotContains(t, clean, planted)
		}
	})
}

func BenchmarkSpawn(b *testing.B) {
	env, args := os.Environ(), []string{"npx", "-y", "@modelcontextprotocol/server-filesystem", "/srv"}
	for b.Loop() {
		New(env, args).Args(args)
	}
}
