package text

import (
	"cmp"
	"slices"
	"strings"
)

// This file reads a server's stderr for the cause of a failure. It knows the stack traces of
// Node, Java, Python and Go, and npm's reports, since they crowd out the line that says what went wrong.

// LastLines returns what the end of stderr says, as one line without colour codes. A stack
// trace is reduced to its error, with the file and line where that arose.
func LastLines(stderr string) string { return summarise(stderr, 3) }

// LastLine is the most telling of [LastLines]: the error, or else the last.
func LastLine(stderr string) string { return summarise(stderr, 1) }

func summarise(stderr string, maxLines int) string {
	const maxBytes = 200
	const maxAfter = 20 // an error that this many lines follow was survived, not reported by a launcher
	lines := readStderr(Unstyled(stderr))
	markErrors(lines)
	skipNpmAdvice(lines)
	var said []string
	lastError := -1
	for _, line := range lines {
		words := line.words()
		if line.isError {
			lastError = len(said)
		} else if line.trace != noTrace || line.skip || line.indent() > 0 || len(words) < 2 || framesTrace(words) {
			continue
		}
		words = Clip(words, maxBytes)
		if line.isError && line.place != "" {
			words += " (" + Clip(line.place, 2*maxBytes) + ")"
		}
		said = append(said, Plain(words))
	}
	from := max(0, len(said)-maxLines)
	if lastError >= 0 && lastError < from && len(said)-lastError <= maxAfter {
		said[from] = said[lastError]
	}
	return strings.Join(said[from:], " | ")
}

// FitTraces shortens the traces in stderr if its last limit bytes would not hold it all, so
// that those are not all frames.
func FitTraces(stderr string, limit int) string {
	if len(stderr) <= limit {
		return stderr
	}
	return ShortenTraces(stderr, 8)
}

// traceCut stands for the lines that [ShortenTraces] took out.
const traceCut = "    ... (trace shortened)\n"

// ShortenTraces cuts each stack trace in stderr down to its keep innermost lines, and the line
// that names the program's own file. It may be applied again once more has been appended. It
// takes out only whole lines of a trace, so it never splits a secret.
func ShortenTraces(stderr string, keep int) string {
	lines := readStderr(stderr)
	var out strings.Builder
	for len(lines) > 0 {
		run := lines[:runLength(lines)]
		lines = lines[len(run):]
		own := ownFrame(run)
		wasCut := false
		for i, line := range run {
			depth := i
			if line.trace == pythonTrace {
				depth = len(run) - 1 - i
			}
			// Without the line that opens an error's properties, they would not be known again.
			needed := depth < keep || i == own || line.opensProperties() || !strings.HasSuffix(line.text, "\n")
			cut := line.trace != noTrace && (!needed || line.text == traceCut)
			if !cut {
				out.WriteString(line.text)
			} else if !wasCut {
				out.WriteString(traceCut)
			}
			wasCut = wasCut || cut
		}
	}
	return out.String()
}

type traceKind int

const (
	noTrace     traceKind = iota
	atTrace               // Node's and Java's, and the properties that Node prints after one
	pythonTrace           // the only one whose innermost frame and error come last
	goTrace               // all the goroutines of a dump
)

type stderrLine struct {
	text    string // as it was written
	plain   string // without colours, its end, and the bar that Python draws beside a group of exceptions
	trace   traceKind
	place   string // FILE:LINE of a frame or an error, unless that is in the language's runtime
	isError bool   // it is the message of a trace
	skip    bool   // it belongs to an error, and adds nothing
}

func (l stderrLine) words() string { return strings.TrimSpace(l.plain) }
func (l stderrLine) indent() int   { return len(l.plain) - len(strings.TrimLeft(l.plain, " ")) }

func (l stderrLine) opensProperties() bool {
	return strings.HasSuffix(l.plain, " {") && strings.HasPrefix(l.words(), "at ")
}

// readStderr tells the lines of traces from the others. It sees all that a server writes, so
// it uses no regular expression.
func readStderr(stderr string) []stderrLine {
	lines := make([]stderrLine, 0, strings.Count(stderr, "\n")+1)
	var before traceKind
	var inProperties bool
	var fileIndent int
	for text := range strings.Lines(stderr) {
		line := stderrLine{text: text, plain: strings.TrimRight(Unstyled(text), " \r\n")}
		if line.indent() > 0 && strings.HasPrefix(line.words(), "| ") {
			line.plain = strings.Replace(line.plain, "|", " ", 1)
		}
		words, indent := line.words(), line.indent()
		inProperties = line.opensProperties() || inProperties && indent > 0
		switch {
		case text == traceCut:
			line.trace = cmp.Or(before, pythonTrace) // no other loses its first lines
		case indent > 0 && strings.HasPrefix(words, "at "):
			line.trace, line.place = atTrace, atPlace(words)
		case indent > 0 && strings.HasPrefix(words, `File "`):
			line.trace, line.place, fileIndent = pythonTrace, pythonPlace(words), indent
		case before == goTrace && inGoTrace(line), strings.HasPrefix(words, "goroutine ") && strings.HasSuffix(words, "]:"):
			line.trace = goTrace
			file, _, _ := strings.Cut(words, " +0x")
			line.place = ownPlace(file)
		case inProperties && !strings.HasPrefix(words, "[cause]: "):
			line.trace = atTrace
		case before == atTrace && indent > 0 && strings.HasPrefix(words, "... "),
			before == pythonTrace && (indent > fileIndent || strings.HasPrefix(words, "[Previous line repeated")):
			line.trace = before
		}
		before = line.trace
		lines = append(lines, line)
	}
	return lines
}

func inGoTrace(line stderrLine) bool {
	words := line.words()
	if line.indent() > 0 {
		return strings.Contains(words, ".go:") || strings.Contains(words, ".s:") || strings.HasPrefix(words, "<autogenerated>")
	}
	function, _, _ := strings.Cut(words, "(")
	isCall := strings.HasSuffix(words, ")") && !strings.Contains(function, " ")
	return words == "" || isCall || strings.HasPrefix(words, "created by ") || strings.HasSuffix(words, " frames elided...")
}

// atPlace reads "at f (FILE:1:2)", "at FILE:1:2" and "at a.B.f(B.java:1)".
func atPlace(frame string) string {
	frame = strings.TrimSuffix(strings.TrimPrefix(frame, "at "), " {")
	if strings.HasPrefix(frame, "java.") || strings.HasPrefix(frame, "jdk.") {
		return ""
	}
	if _, inside, found := strings.Cut(frame, "("); found && strings.HasSuffix(inside, ")") {
		frame = strings.TrimSuffix(inside, ")")
	}
	return ownPlace(strings.TrimPrefix(frame, "async "))
}

// pythonPlace reads `File "FILE", line 1, in f`.
func pythonPlace(frame string) string {
	file, rest, _ := strings.Cut(strings.TrimPrefix(frame, `File "`), `", line `)
	number, _, _ := strings.Cut(rest, ",")
	standard := strings.Contains(file, "/lib/python3") || strings.Contains(file, `\Lib\`)
	if standard && !strings.Contains(file, "-packages") {
		return ""
	}
	return ownPlace(file + ":" + number)
}

// ownPlace returns s if it is FILE:LINE, and the file is not the runtime's.
func ownPlace(s string) string {
	file := strings.TrimRight(s, "0123456789")
	ofRuntime := strings.HasPrefix(s, "node:") || strings.HasPrefix(s, "<") || strings.HasPrefix(s, "runtime/") || strings.Contains(s, "/src/runtime/")
	if file == s || !strings.HasSuffix(file, ":") || ofRuntime {
		return ""
	}
	return strings.TrimPrefix(s, "file://")
}

// runLength counts the lines at the start that are of one trace, or of none.
func runLength(lines []stderrLine) int {
	if n := slices.IndexFunc(lines, func(l stderrLine) bool { return l.trace != lines[0].trace }); n >= 0 {
		return n
	}
	return len(lines)
}

// ownFrame returns the index of a trace's innermost frame that has a place, or -1.
func ownFrame(trace []stderrLine) int {
	own := -1
	for i, line := range trace {
		if line.place != "" && (own < 0 || line.trace == pythonTrace) {
			own = i
		}
	}
	return own
}

// markErrors finds the message of each trace, and gives it the trace's place.
func markErrors(lines []stderrLine) {
	var above []stderrLine
	for len(lines) > 0 {
		run := lines[:runLength(lines)]
		lines = lines[len(run):]
		place := ""
		if own := ownFrame(run); own >= 0 {
			place = run[own].place
		}
		switch kind := run[0].trace; {
		case kind == noTrace:
			above = run
		case kind == pythonTrace && len(lines) > 0:
			lines[0].isError, lines[0].place = true, place
		case kind != pythonTrace:
			markErrorAbove(above, place)
		}
	}
}

// markErrorAbove looks in the lines above a trace. A message may take several, so it begins at
// the nearest one that names an error, or else is the last.
func markErrorAbove(lines []stderrLine, place string) {
	const maxMessageLines = 40
	at := -1
	for i := len(lines) - 1; i >= max(0, len(lines)-maxMessageLines); i-- {
		if namesError(lines[i].words()) {
			at = i
			break
		}
		if at < 0 && lines[i].words() != "" {
			at = i
		}
	}
	if at < 0 {
		return
	}
	// Node first quotes the source: FILE:LINE, that line, carets below it, and an empty line.
	// A syntax error has its place only there.
	if at >= 4 && strings.HasPrefix(lines[at-2].words(), "^") {
		place = cmp.Or(ownPlace(lines[at-4].words()), place)
		for i := at - 4; i < at; i++ {
			lines[i].skip = true
		}
	}
	message := []string{lines[at].words()}
	for i := at + 1; i < len(lines); i++ {
		lines[i].skip = true
		message = append(message, lines[i].words())
	}
	lines[at].plain, _, _ = strings.Cut(strings.Join(message, " "), " Require stack:")
	lines[at].isError, lines[at].place = true, place
}

// skipNpmAdvice leaves one line of npm's report of a failure: the first after its codes. Advice
// and the name of npm's own log follow that.
func skipNpmAdvice(lines []stderrLine) {
	heads := []string{"code ", "errno ", "syscall ", "path ", "command failed"}
	hasMessage := false
	for i, line := range lines {
		if !strings.HasPrefix(line.plain, "npm error") && !strings.HasPrefix(line.plain, "npm ERR!") {
			hasMessage = hasMessage && line.plain == ""
			continue
		}
		_, message, _ := strings.Cut(strings.TrimPrefix(line.plain, "npm "), " ")
		isHead := slices.ContainsFunc(heads, func(head string) bool { return strings.HasPrefix(message, head) })
		lines[i].skip = hasMessage || isHead || message == ""
		hasMessage = hasMessage || !lines[i].skip
	}
}

func namesError(words string) bool {
	marks := []string{"Error:", "Error [", "Exception:", "Exception in thread", "Caused by:", "panic:", "fatal error:"}
	return slices.ContainsFunc(marks, func(mark string) bool { return strings.Contains(words, mark) })
}

// framesTrace reports whether a runtime or its launcher prints this line around any trace.
func framesTrace(words string) bool {
	starts := []string{"Node.js v", "npm notice", "Traceback (most recent", "The above exception was", "During handling of the above"}
	return slices.ContainsFunc(starts, func(start string) bool { return strings.HasPrefix(words, start) })
}
