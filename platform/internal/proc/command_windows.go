package proc

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"unicode/utf16"

	"golang.org/x/sys/windows"
)

// launch is a command as CreateProcess takes it.
type launch struct {
	path, text, dir string
	env             []string
	attached        bool
}

const (
	// percent stands for a percent sign, which has no escape on cmd.exe's command line.
	// It is one that opens no variable, then an empty slice of a variable that always exists.
	percent = "%%cd:~,%"
	// batchLimit is the longest line that cmd.exe reads.
	batchLimit = 8191
	// operators are what cmd.exe acts on outside quotes.
	operators = "&|<>()^"
	// batchFix is the way around each refusal.
	batchFix = "pass it in the environment, or name the program that the script starts"
)

func commandFor(c Command) (launch, error) {
	path, err := filepath.Abs(c.Path) // also drops the trailing dots and spaces that Windows ignores
	if err != nil {
		return launch{}, err
	}
	if ext := strings.ToLower(filepath.Ext(path)); ext != ".cmd" && ext != ".bat" {
		return launch{path: path, text: windows.ComposeCommandLine(c.Args), dir: c.Dir, env: c.Env}, nil
	}
	// Left to itself CreateProcess would hand the line to cmd.exe as it is, to be run
	// as a script. The interpreter is the system's, whatever PATH and COMSPEC say.
	system, err := windows.GetSystemDirectory()
	if err != nil {
		return launch{}, err
	}
	script, err := batchLine(path, c.Args[min(1, len(c.Args)):])
	if err != nil {
		return launch{}, err
	}
	if strings.Contains(script, "%") && underWine() {
		return launch{}, errors.New("a percent sign cannot be passed safely to a batch file under Wine, whose cmd.exe expands it again; " + batchFix)
	}
	// No AutoRun commands, slices but no !variables!, and only the outermost quotes removed.
	text := `cmd.exe /d /e:on /v:off /s /c "` + strings.ReplaceAll(script, "%", percent) + `"`
	if len(utf16.Encode([]rune(text))) > batchLimit {
		return launch{}, fmt.Errorf("the command line is longer than the %d characters that a batch file can take; name the program that the script starts", batchLimit)
	}
	return launch{path: filepath.Join(system, "cmd.exe"), text: text, dir: c.Dir, env: c.Env}, nil
}

func batchLine(script string, args []string) (string, error) {
	words := []string{`"` + script + `"`}
	for i, arg := range args {
		word, err := batchWord(arg)
		if err != nil { // the argument is not shown, as it may be a secret
			return "", fmt.Errorf("argument %d %w, which cannot be passed safely to a batch file; %s", i+1, err, batchFix)
		}
		words = append(words, word)
	}
	return strings.Join(words, " "), nil
}

// batchWord quotes an argument for two readers: cmd.exe, however often it reads the
// line, and then the program that the script passes it to.
//
// To the program \" is a plain character, but to cmd.exe it begins or ends a quotation,
// so after one the two disagree on what is quoted. Only cmd.exe minds operators and only
// the program minds blanks, so a bare quote is added before either whenever the reader
// that minds is outside. A second \" makes them agree again. Writing "" instead would
// need no pairs, but programs differ on what it means.
func batchWord(arg string) (string, error) {
	switch {
	case strings.ContainsFunc(arg, func(r rune) bool { return r < ' ' && r != '\t' }):
		return "", errors.New("holds a line break or another control character")
	case strings.Count(arg, `"`)%2 != 0:
		return "", errors.New("holds a double quote without a partner")
	case arg != "" && !strings.ContainsFunc(arg, needsQuotes):
		return arg, nil
	}
	word := []byte{'"'}
	shellInside, programInside := true, true
	backslashes := 0
	quote := func(as string) { // backslashes are escapes only before a quote
		word = append(word, strings.Repeat(`\`, backslashes)+as...)
		shellInside = !shellInside
	}
	for _, c := range []byte(arg) {
		if c == '"' {
			quote(`\"`)
			backslashes = 0
			continue
		}
		if !shellInside && strings.IndexByte(operators, c) >= 0 || !programInside && (c == ' ' || c == '\t') {
			quote(`"`)
			programInside = !programInside
		}
		word = append(word, c)
		backslashes++
		if c != '\\' {
			backslashes = 0
		}
	}
	if programInside {
		quote(`"`)
	}
	return string(word), nil
}

// needsQuotes lets only what is known to be harmless go bare, for the sake of scripts
// that compare their arguments with flags.
func needsQuotes(r rune) bool {
	alphanumeric := 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
	return !alphanumeric && !strings.ContainsRune(`-_./\:@+`, r)
}
