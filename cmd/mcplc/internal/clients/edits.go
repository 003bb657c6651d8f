package clients

import (
	"errors"
	"slices"
	"strings"
	"unicode"

	"github.com/mcplc/mcplc/cmd/mcplc/internal/clients/syntax"
)

// A command moves into the arguments exactly as it is written, so that unwrapping can
// move it back. The exception is a bare YAML command that needs quotes between
// brackets: it gets them, and the "--" before it is written this way to say so.
const dashesBeforeBare = `'--'`

var (
	errNoDashes = errors.New(`it runs mcplc without "--" before the server's command; add that`)
	errShared   = errors.New("a YAML alias shares its command or args with another place; write them out in the entry")
	errComment  = errors.New("a comment stands among mcplc's arguments; move it out")
)

func (f *File) wrapEdits(s *Server, wrapper []string) ([]syntax.Edit, error) {
	if s.shared() {
		return nil, errShared
	}
	command, list, tokens := s.commandMap.Member(s.commandKey), s.list(), quoteAll(wrapper)
	if command.Value == list {
		return []syntax.Edit{f.doc.Prepend(list, tokens)}, nil
	}
	own := f.doc.Source(command.Value)
	switch {
	case command.Value.Marked:
		return nil, errors.New("its command has a YAML anchor or tag; remove that")
	case f.folded(own):
		return nil, errors.New("its command is spread over lines; write it on one")
	case list.Is(syntax.Null):
		return nil, errors.New("its args is null; write [] or remove the key")
	}
	if f.doc.Language == syntax.YAML && (list == nil || !list.Block) && own == s.Command && !safeInBrackets(own) {
		tokens[len(tokens)-1], own = dashesBeforeBare, syntax.Quote(own)
	}
	binary, args := syntax.Replace(command.Value, tokens[0]), slices.Concat(tokens[1:], []string{own})
	if list == nil {
		return []syntax.Edit{binary, f.doc.AddList(command, "args", args)}, nil
	}
	return []syntax.Edit{binary, f.doc.Prepend(list, args)}, nil
}

// rewrapEdits changes the binary and what stands between "run" and "--".
func (f *File) rewrapEdits(s *Server, wrapper []string) ([]syntax.Edit, error) {
	if s.shared() {
		return nil, errShared
	}
	var edits []syntax.Edit
	words, list := s.words(), s.list()
	if wrapper[0] != s.wrapper[0] {
		edits = append(edits, syntax.Replace(words[0], syntax.Quote(wrapper[0])))
	}
	if !slices.Equal(wrapper[1:], s.wrapper[1:]) {
		if s.wrapper[1] != "run" {
			return nil, errors.New(`it has a flag before "run"; move that behind it`)
		}
		outside := len(words) - len(list.Items)
		flags, err := f.doc.ReplaceBetween(list, 1-outside, len(s.wrapper)-1-outside, quoteAll(wrapper[2:len(wrapper)-1]))
		if err != nil {
			return nil, errComment
		}
		edits = append(edits, flags)
	}
	return edits, nil
}

func (f *File) unwrapEdits(s *Server) ([]syntax.Edit, error) {
	switch {
	case s.wrapper == nil:
		return nil, errNoDashes
	case s.shared():
		return nil, errShared
	}
	command, list, n := s.commandMap.Member(s.commandKey), s.list(), len(s.wrapper)
	shift, err := f.doc.Shift(list, n)
	switch {
	case err != nil:
		return nil, errComment
	case command.Value == list:
		return []syntax.Edit{shift}, nil
	}
	own := f.doc.Source(list.Items[n-1])
	switch {
	case f.folded(own): // by a client that wrote the file anew
		own = syntax.Quote(s.Command)
	case f.doc.Language == syntax.YAML && f.doc.Source(list.Items[0]) == `"run"` && f.doc.Source(list.Items[n-2]) == dashesBeforeBare:
		own = s.Command
	}
	if len(s.Args) == 0 {
		if removal, added := f.doc.RemoveList(command, s.commandMap.Member("args")); added {
			shift = removal
		}
	}
	return []syntax.Edit{syntax.Replace(command.Value, own), shift}, nil
}

// shared reports whether an edit to the entry's command line would show elsewhere too.
func (s *Server) shared() bool {
	return s.commandMap.Get(s.commandKey).Shared || s.list() != nil && s.list().Shared
}

// folded reports whether a token's value depends on how its lines are indented.
func (f *File) folded(token string) bool {
	return f.doc.Language == syntax.YAML && strings.ContainsAny(token, "\r\n")
}

// safeInBrackets reports whether every YAML parser reads a bare word in a flow list as
// it does outside one.
func safeInBrackets(word string) bool {
	return !strings.ContainsFunc(word, func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune(`_./\~+@ -`, r)
	})
}

func quoteAll(words []string) []string {
	tokens := make([]string, len(words))
	for i, word := range words {
		tokens[i] = syntax.Quote(word)
	}
	return tokens
}
