package redact

import "strings"

// tokenPrefixes start the tokens of well-known services.
var tokenPrefixes = [...]string{
	"ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_", "glpat-", "glrt-", "glsa_",
	"sk-", "sk_live_", "sk_test_", "rk_live_", "rk_test_", "whsec_", "gsk_", "xai-", "pplx-", "hf_", "r8_",
	"xoxb-", "xoxp-", "xoxa-", "xoxc-", "xoxd-", "xoxe-", "xoxr-", "xoxs-", "xapp-",
	"AKIA", "ASIA", "AIza", "ya29.", "GOCSPX-", "dop_v1_", "hvs.", "dckr_pat_", "npm_", "pypi-",
	"ntn_", "lin_api_", "figd_", "ATATT", "sbp_", "sb_secret_", "sntrys_", "sntryu_", "shpat_", "tvly-", "SG.",
	"eyJ", // a JSON Web Token
}

// webhooks start URLs whose path is the secret.
var webhooks = [...]string{"hooks.slack.com/services/", "discord.com/api/webhooks/", "discordapp.com/api/webhooks/"}

// minToken is the least that follows such a prefix, and the least that can look random.
const minToken = 16

// appendTokens adds the well-known token in a word, if there is one.
func appendTokens(found []span, s string, word span) []span {
	for _, hook := range webhooks {
		if strings.HasPrefix(s[word.from:], hook) {
			from := word.from + len(hook)
			return append(found, span{from, run(s, from, inToken)})
		}
	}
	for from := word.from; word.to-from > minToken; from++ {
		// A token may follow an escape such as \n or %20.
		if alphanumeric(at(s, from-1)) && at(s, from-2) != '\\' && at(s, from-3) != '%' {
			continue
		}
		for _, prefix := range tokenPrefixes {
			if rest, ok := strings.CutPrefix(s[from:word.to], prefix); ok && generated(rest) {
				return append(found, span{from, from + len(strings.TrimRight(s[from:word.to], "."))})
			}
		}
	}
	return found
}

// generated tells the body of a token from a name such as npm_config_user_agent,
// which is short words between punctuation.
func generated(body string) bool {
	if len(body) < minToken {
		return false
	}
	body = body[:min(len(body), 4*minToken)]
	for word := range runs(body, alphanumeric) {
		if word.to-word.from >= minToken || looksGenerated(word.of(body)) {
			return true
		}
	}
	return false
}

// inURLs finds the credentials of each URL, and the keys in its path and query.
func inURLs(s string) (found []span) {
	for i := range occurrences(s, "://") {
		from := i + len("://")
		to := from
		for at(s, to) > ' ' && s[to] != '"' && !strings.HasPrefix(s[to:], "://") {
			to++
		}
		scheme, rest := s[:i], s[from:to]
		if endsIn(scheme, "file", "unix", "sqlite") {
			continue
		}
		secret, host := credentials(rest, endsIn(scheme, "http", "https", "ws", "wss", "ssh", "docker", "oci"))
		found = append(found, secret.plus(from))
		path := run(rest, host, noneOf("/?#"))
		for _, key := range keys(rest[path:]) {
			found = append(found, key.plus(from+path))
		}
	}
	return found
}

// credentials finds the password in user:password@host, or a token that stands for both,
// and where the host begins. People escape nothing in a password, so all before the "@"
// is taken for one, unless it reads as host:port/path and paths may hold an "@".
func credentials(url string, atInPaths bool) (secret span, host int) {
	if query := strings.IndexByte(url, '?'); query >= 0 && at(url, run(url, query+1, inName)) == '=' {
		url = url[:query]
	}
	first, user := strings.IndexByte(url, '@'), run(url, 0, noneOf(":/["))
	if first < 0 {
		return span{}, 0
	}
	end := strings.LastIndexByte(url[:run(url, first, noneOf("/"))], '@')
	port := run(url, user+1, digit)
	switch {
	case user < end && (url[user] != ':' || atInPaths && port > user+1 && url[port] == '/'):
		return span{}, 0
	case user < end-1 && !harmlessValue(url[user+1:end]):
		return span{user + 1, end}, end
	case user >= end-1 && end >= minToken && looksGenerated(url[:end]):
		return span{0, end}, end
	}
	return span{}, end
}

// keys finds the random segments of a URL's path and query. Many keys are hexadecimal,
// so a hash or a UUID stays only if what precedes it calls it one.
func keys(path string) (found []span) {
	before := ""
	for segment := range runs(path, func(c byte) bool { return alphanumeric(c) || among(c, "-_+%") }) {
		text := segment.of(path)
		named := at(path, segment.from-1) == '@' ||
			endsIn(before, "id", "commit", "commits", "blob", "tree", "raw", "archive", "sha", "sha256", "ref", "rev")
		if random(text) && (!named || !all(text, func(c byte) bool { return hex(c) || c == '-' })) {
			found = append(found, segment)
		}
		before = text
	}
	return found
}

// dsnPasswords finds the password in user:password@tcp(host), which MySQL's Go driver takes.
func dsnPasswords(s string) (found []span) {
	for _, network := range [...]string{"@tcp(", "@unix("} {
		for end := range occurrences(s, network) {
			from := end
			for at(s, from-1) > ' ' && s[from-1] != '"' && !strings.HasSuffix(s[:from], network) {
				from--
			}
			if _, password, ok := strings.Cut(s[from:end], ":"); ok && !strings.HasPrefix(password, "//") && !harmlessValue(password) {
				found = append(found, span{end - len(password), end})
			}
		}
	}
	return found
}

// privateKeys finds the bodies of PEM private keys, also of one that lost its first or
// last line. A full line of base64 needs neither, since text may come line by line.
func privateKeys(s string) (found []span) {
	for line := range runs(s, inBase64) {
		text := line.of(s)
		if len(text) >= 64 && len(text) <= 76 && among(at(s, line.from-1), "\x00\n") && among(at(s, line.to), "\x00\r\n") &&
			!all(text, hex) && random(text) {
			found = append(found, line)
		}
	}
	inBody := func(c byte) bool { return inBase64(c) || among(c, "\\\r\n") }
	open := -1
	for i := range occurrences(s, "-----") {
		end := run(s, i+len("-----"), func(c byte) bool { return upper(c) || c == ' ' })
		switch label := s[i+len("-----") : end]; {
		case !strings.Contains(label, "PRIVATE KEY"):
		case strings.HasPrefix(label, "BEGIN"):
			open = run(s, end, func(c byte) bool { return c == '-' })
			found = append(found, span{open, run(s, open, inBody)})
		case strings.HasPrefix(label, "END"):
			if open < 0 {
				for open = i; inBody(at(s, open-1)); {
					open--
				}
			}
			found = append(found, span{min(open, i), i})
			open = -1
		}
	}
	return found
}
