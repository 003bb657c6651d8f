// Package redact is the gate that text passes before it is stored. It masks:
//
//   - the secrets of the environment and the command line, and their parts, wherever they reappear;
//   - the value after a secret-looking name or flag, in any quoting;
//   - a URL's password, and the random segments of its path and query;
//   - well-known tokens and private keys.
//
// It runs on every spawn and on every line of stderr, so it scans by hand, compiles
// nothing, and takes time in proportion to its input.
package redact

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/ptr"
	"github.com/mcplc/mcplc/internal/text"
)

// Mask stands where a secret was.
const Mask = "[redacted]"

// Redactor knows the secrets of one server. It is safe for concurrent use.
type Redactor struct{ known known }

// span is the place of a secret in a string.
type span struct{ from, to int }

func (p span) of(s string) string   { return s[p.from:p.to] }
func (p span) plus(offset int) span { return span{p.from + offset, p.to + offset} }

// New learns the secret values in an environment and a command line.
func New(env, args []string) *Redactor {
	r := &Redactor{}
	for _, variable := range env {
		r.known.learn(variable, inWord(variable))
	}
	for i, secrets := range inArguments(args) {
		r.known.learn(args[i], secrets)
	}
	return r
}

// Event returns e without secrets in any text that came from outside. It leaves the
// scope, the server's name and the Cleanup, by which things are found again.
func (r *Redactor) Event(e events.Event) events.Event {
	e.Command, e.Requests, e.Processes = r.Args(e.Command), slices.Clone(e.Requests), slices.Clone(e.Processes)
	texts := []*string{&e.Reason, &e.Dir, &e.Stderr, &e.Client, &e.Module, &e.Task}
	for i := range e.Requests {
		texts = append(texts, &e.Requests[i].Method, &e.Requests[i].Tool)
	}
	for i := range e.Processes {
		texts = append(texts, &e.Processes[i].Name)
	}
	for _, p := range []**events.Process{&e.Leader, &e.Owner} {
		if *p != nil {
			*p = ptr.To(**p)
			texts = append(texts, &(*p).Name)
		}
	}
	if e.Package != nil {
		e.Package = ptr.To(*e.Package)
		texts = append(texts, &e.Package.Name, &e.Package.Version, &e.Package.Program, &e.Package.LastWorked)
	}
	if e.Usage != nil {
		e.Usage = ptr.To(*e.Usage)
		e.Usage.Tools = slices.Clone(e.Usage.Tools)
		texts = append(texts, &e.Usage.Version)
		for i := range e.Usage.Tools {
			texts = append(texts, &e.Usage.Tools[i].Method, &e.Usage.Tools[i].Tool)
		}
	}
	for _, s := range texts {
		*s = r.Text(*s)
	}
	return e
}

// Args returns a copy of a command line without its secrets.
func (r *Redactor) Args(args []string) []string {
	clean := slices.Clone(args)
	for i, secrets := range inArguments(args) {
		clean[i] = render(args[i], 0, append(secrets, r.known.in(args[i])...))
	}
	return clean
}

// Text returns s without its secrets.
func (r *Redactor) Text(s string) string {
	return render(s, 0, throughColours(s, func(s string) []span { return append(inText(s), r.known.in(s)...) }))
}

// Repeats reports whether s holds a secret that r has learned. Unlike [Redactor.Text] it
// ignores shapes, and a password that is an everyday word.
func (r *Redactor) Repeats(s string) bool {
	return slices.ContainsFunc(r.known.in(s), func(secret span) bool { return looksGenerated(secret.of(s)) })
}

// Tail returns at most the last limit bytes of s, without secrets. What comes
// before them serves to recognise a secret that the cut would split. s may
// itself begin or end in the middle of a secret.
func (r *Redactor) Tail(s string, limit int) string {
	secrets := throughColours(s, func(s string) []span { return slices.Concat(inText(s), r.known.in(s), r.known.cutOff(s)) })
	clean := render(s, tailStart(s, limit), secrets)
	return clean[tailStart(clean, limit):]
}

// Excerpt returns the start of a text that may itself have been cut within a secret.
func (r *Redactor) Excerpt(raw string) string {
	return text.Clip(strings.ToValidUTF8(r.Tail(raw, math.MaxInt), "\uFFFD"), 200)
}

func tailStart(s string, limit int) int {
	start := max(0, len(s)-max(0, limit))
	for range utf8.UTFMax - 1 {
		if start > 0 && start < len(s) && !utf8.RuneStart(s[start]) {
			start++
		}
	}
	return start
}

// throughColours finds secrets in s, and again in s as a terminal shows it. Loggers
// put colour codes between a name and its value, and right before a token.
func throughColours(s string, find func(string) []span) []span {
	found := find(s)
	if !strings.Contains(s, "\x1b[") {
		return found
	}
	var shown []byte
	var origin []int // where in s each shown byte is
	for i := 0; i < len(s); i++ {
		if strings.HasPrefix(s[i:], "\x1b[") {
			// grep follows each colour with an "erase to the end of the line".
			if end := run(s, i+2, func(c byte) bool { return digit(c) || among(c, ";:") }); among(at(s, end), "mK") {
				i = end
				continue
			}
		}
		shown, origin = append(shown, s[i]), append(origin, i)
	}
	for _, secret := range find(string(shown)) {
		if secret.from < secret.to {
			found = append(found, span{origin[secret.from], origin[secret.to-1] + 1})
		}
	}
	return found
}

// render returns s from start on, with one mask for each run of secrets.
func render(s string, start int, secrets []span) string {
	if len(secrets) == 0 {
		return s[start:]
	}
	slices.SortFunc(secrets, func(a, b span) int { return cmp.Compare(a.from, b.from) })
	var out strings.Builder
	for _, secret := range secrets {
		if secret.to <= start || secret.to <= secret.from {
			continue
		}
		if secret.from > start || out.Len() == 0 {
			out.WriteString(s[start:max(start, secret.from)])
			out.WriteString(Mask)
		}
		start = secret.to
	}
	out.WriteString(s[start:])
	return out.String()
}
