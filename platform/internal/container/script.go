package container

import (
	"slices"
	"strings"
)

// expansion stands in a word for each character at which a shell would work something out.
const expansion = "\x00"

// word is a word of a shell script, without its quotes.
type word struct {
	text string
	end  int // in the script
}

func literal(text string) bool { return !strings.Contains(text, expansion) }

// assigns reports whether the word sets a variable.
func (w word) assigns() bool {
	name, _, ok := strings.Cut(w.text, "=")
	return ok && name != "" && strings.Trim(strings.ToUpper(name), "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_") == ""
}

// split cuts a script into commands and those into words. It knows quotes and no more
// of the grammar: at a substitution or a subshell it takes all the rest for one word.
func split(script string) (commands [][]word) {
	var words []word
	var text []byte
	var quote byte
	inWord := false
	for i := 0; i <= len(script); i++ {
		c, next := byte(';'), byte(0)
		if i < len(script) {
			c = script[i]
		}
		if i+1 < len(script) {
			next = script[i+1]
		}
		switch {
		case i < len(script) && quote == '\'' && c != quote:
			text = append(text, c)
		case c == '\\' && next == '\n':
			i++
			continue
		case c == '\\' && next != 0 && (quote == 0 || strings.IndexByte("$`\"\\", next) >= 0):
			text, i = append(text, next), i+1
		case c == '`', c == '(' && (quote == 0 || script[i-1] == '$'):
			text, i = append(append(text, expansion...), script[i:]...), len(script)-1
		case c == quote:
			quote = 0
		case quote == 0 && (c == '\'' || c == '"'):
			quote = c
		case c == '$', quote == 0 && strings.IndexByte("*?[{~<>#", c) >= 0:
			text = append(text, expansion...)
		case i < len(script) && (quote != 0 || strings.IndexByte(" \t\n;&|", c) < 0):
			text = append(text, c)
		default:
			if inWord {
				words = append(words, word{string(text), i})
			}
			if c != ' ' && c != '\t' && words != nil {
				commands, words = append(commands, words), nil
			}
			text, inWord = nil, false
			continue
		}
		inWord = true
	}
	return commands
}

// runsContainer errs on the side of yes.
func runsContainer(command []word) bool {
	mentions := func(part string) bool {
		return slices.ContainsFunc(command, func(w word) bool { return strings.Contains(w.text, part) })
	}
	return mentions("run") && (mentions("docker") || mentions("podman"))
}
