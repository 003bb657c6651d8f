package conn

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mcplc/mcplc/engine"
)

// Rules is a set of the things that a connection mends by itself. The zero value has none.
type Rules uint32

// The rules. The first four are about the catalogue, and so need [Options.Lazy].
const (
	// RuleReconnect asks the server itself in a session that follows the last within two minutes.
	RuleReconnect Rules = 1 << iota
	// RuleRecheck starts a server behind an entry that has not been confirmed for a day.
	RuleRecheck
	// RuleFavourite starts a server behind its entry if it was called in each of its last two sessions.
	RuleFavourite
	// RuleWiden believes an entry across a folder or a variable that has been seen not to matter.
	RuleWiden
	// RuleRetry keeps the connection and the lists after a failure. The next call tries again.
	RuleRetry
	// RuleAnnounce adds a short text to the first tool result of a process whose predecessor had served a call.
	RuleAnnounce
	// RuleNoise moves lines that are no JSON-RPC from the server's stdout to its stderr.
	RuleNoise
	// RulePath tries a start that fails once more, with the PATH that mcplc wrap has noted.
	RulePath
	// RuleNpx asks npx once what it would run, and then starts that program without it.
	RuleNpx

	// AllRules is what mcplc run --auto does. Later versions may add to it.
	AllRules = ^Rules(0)
)

// ruleNames are in the order of the constants.
var ruleNames = []string{"reconnect", "recheck", "favourite", "widen", "retry", "announce", "noise", "path", "npx"}

// ParseRules returns the rules with these names, such as "noise" for [RuleNoise].
func ParseRules(names ...string) (rules Rules, err error) {
	for _, name := range names {
		i := slices.Index(ruleNames, name)
		if i < 0 {
			return 0, fmt.Errorf("%w: %q is no rule; the rules are %s", engine.ErrInvalid, name, strings.Join(ruleNames, ", "))
		}
		rules |= 1 << i
	}
	return rules, nil
}

func (r Rules) has(rule Rules) bool { return r&rule != 0 }
