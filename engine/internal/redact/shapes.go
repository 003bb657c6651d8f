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

// minToken is the least that follows such a prefix.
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
	for from := 0; from < len(body); from++ {
		to := run(body, from, alphanumeric)
		if to-from >= minToken || opaque(body[from:to]) {
			return true
		}
		from = to
	}
	return false
}

// urlPasswords finds the password in scheme://user:password@host, and a token that stands for both.
func urlPasswords(s string) (found []span) {
	for i := range occurrences(s, "://") {
		from := i + len("://")
		to := from
		for at(s, to) > ' ' && s[to] != '"' && !strings.HasPrefix(s[to:], "://") {
			to++
		}
		rest := s[from:to]
		authority := rest[:run(rest, 0, func(c byte) bool { return !among(c, "/?#") })]
		colon, end := strings.IndexByte(authority, ':'), strings.LastIndexByte(authority, '@')
		if end < 0 && colon >= 0 && at(authority, 0) != '[' && !all(authority[colon+1:], digit) {
			// That is no port, so it is a password with a slash that nobody escaped.
			end = strings.IndexByte(rest, '@')
		}
		switch {
		case colon >= 0 && colon < end-1 && !harmless(rest[colon+1:end]):
			found = append(found, span{from + colon + 1, from + end})
		case end >= minToken && opaque(rest[:end]) && (colon < 0 || colon >= end-1):
			found = append(found, span{from, from + end})
		}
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
			if _, password, ok := strings.Cut(s[from:end], ":"); ok && !strings.HasPrefix(password, "//") && !harmless(password) {
				found = append(found, span{end - len(password), end})
			}
		}
	}
	return found
}

// privateKeys finds the bodies of PEM private keys, also of one that lost its first or last line.
func privateKeys(s string) (found []span) {
	inBody := func(c byte) bool { return alphanumeric(c) || among(c, "+/=\\\r\n") }
	open := -1
	for i := range occurrences(s, "PRIVATE KEY") {
		label := i
		for upper(at(s, label-1)) || at(s, label-1) == ' ' {
			label--
		}
		switch {
		case at(s, label-1) != '-':
		case strings.HasPrefix(s[label:], "BEGIN"):
			open = run(s, i, func(c byte) bool { return upper(c) || c == ' ' })
			open = run(s, open, func(c byte) bool { return c == '-' })
			found = append(found, span{open, run(s, open, inBody)})
		case strings.HasPrefix(s[label:], "END"):
			end := len(strings.TrimRight(s[:label], "-"))
			if open < 0 {
				for open = end; inBody(at(s, open-1)); {
					open--
				}
			}
			found = append(found, span{min(open, end), end})
			open = -1
		}
	}
	return found
}
