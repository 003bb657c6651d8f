package catalogue

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/mcplc/mcplc/internal/frames"
)

// MaxList is the size of the longest list that is kept.
const MaxList = 16 << 20

// Entry is what a server has told one kind of client.
type Entry struct {
	// Answers are by method.
	Answers map[string]Answer
	// Changes counts the starts in a row at which they were not what was kept.
	Changes int
	// Roots is how long after its handshake the server asks for the client's roots, and
	// Settles how long after it a list last changed. Zero means never. Roots is negative for a
	// server that was waited for in vain.
	Roots, Settles time.Duration
}

// Answer holds the server's own bytes: a result, or the error of an unknown method. It is
// empty for a request that the server ignores.
type Answer struct{ Result, Error []byte }

// AnswerOf reads a reply, and reports whether it is of a kind that can be kept.
func AnswerOf(line []byte) (Answer, bool) {
	const methodNotFound = -32601
	var reply struct{ Result, Error json.RawMessage }
	var failure struct{ Code int }
	switch {
	case json.Unmarshal(line, &reply) != nil:
		return Answer{}, false
	case json.Unmarshal(reply.Error, &failure) == nil && failure.Code != 0:
		return Answer{Error: reply.Error}, failure.Code == methodNotFound
	}
	return Answer{Result: reply.Result}, bytes.HasPrefix(reply.Result, []byte("{"))
}

// List is one of the things that a server can list.
type List struct {
	Method string
	// Member holds the items in a result, and Capability declares the list.
	Member, Capability string
}

// Tools is the list of tools.
var Tools = List{frames.MethodListTools, "tools", "tools"}

// Lists are all that there are.
var Lists = []List{
	Tools,
	{frames.MethodListPrompts, "prompts", "prompts"},
	{frames.MethodListResources, "resources", "resources"},
	{frames.MethodListTemplates, "resourceTemplates", "resources"},
}

// Changed returns the notification that announces a change of the list.
func (l List) Changed() string { return "notifications/" + l.Capability + "/list_changed" }

// The errors of [List.Fetch].
var (
	ErrNotKept = errors.New("the answer is not of a kind that is kept")
	ErrTooLong = errors.New("a list of its is longer than 16 MiB")
)

// Fetch gets every page of a list and joins them. Ask sends the request with a cursor, which
// is nil at first, and returns the reply.
func (l List) Fetch(ask func(cursor json.RawMessage) ([]byte, error)) (Answer, error) {
	var first map[string]json.RawMessage
	var items [][]byte
	for size, cursor := 0, json.RawMessage(nil); ; {
		line, err := ask(cursor)
		size += len(line)
		if err != nil {
			return Answer{}, err
		} else if size > MaxList {
			return Answer{}, ErrTooLong
		}
		answer, ok := AnswerOf(line)
		if ok && answer.Error != nil && first == nil {
			return answer, nil
		}
		var page map[string]json.RawMessage
		if !ok || json.Unmarshal(answer.Result, &page) != nil || !bytes.HasPrefix(page[l.Member], []byte("[")) {
			return Answer{}, ErrNotKept
		}
		cursor = page["nextCursor"]
		last := cursor == nil || string(cursor) == "null" || string(cursor) == `""`
		if first == nil && last {
			return answer, nil
		} else if first == nil {
			first = page
		}
		if inner := bytes.TrimSpace(page[l.Member][1 : len(page[l.Member])-1]); len(inner) > 0 {
			items = append(items, inner)
		}
		if last {
			delete(first, "nextCursor")
			first[l.Member] = slices.Concat([]byte("["), bytes.Join(items, []byte(",")), []byte("]"))
			return Answer{Result: Object(first)}, nil
		}
	}
}

// Object joins members without touching their bytes. It leaves out those that are nil.
func Object(members map[string]json.RawMessage) []byte {
	var parts [][]byte
	for _, key := range slices.Sorted(maps.Keys(members)) {
		if quoted, _ := json.Marshal(key); members[key] != nil { // a string always encodes
			parts = append(parts, slices.Concat(quoted, []byte(":"), members[key]))
		}
	}
	return slices.Concat([]byte("{"), bytes.Join(parts, []byte(",")), []byte("}"))
}

// canonical spells equal JSON values equally.
func canonical(text []byte) string {
	var value any
	if json.Unmarshal(text, &value) != nil {
		return string(text)
	}
	sorted, _ := json.Marshal(value) // it was just decoded
	return string(sorted)
}

// Same reports whether two answers to a method tell a client the same. The order of a
// list's items does not count, nor what stands beside them, such as a time to live.
func Same(method string, a, b Answer) bool {
	i := slices.IndexFunc(Lists, func(l List) bool { return l.Method == method })
	switch {
	case a.Result == nil || b.Result == nil:
		return a.Result == nil && b.Result == nil && (a.Error == nil) == (b.Error == nil)
	case bytes.Equal(a.Result, b.Result):
		return true
	case i < 0:
		return canonical(a.Result) == canonical(b.Result)
	}
	spell := func(answer Answer) (all []string) {
		for _, item := range Lists[i].Items(answer) {
			all = append(all, canonical(item))
		}
		slices.Sort(all)
		return all
	}
	return slices.Equal(spell(a), spell(b))
}

// Differing returns the methods that both have an answer to, but not the same.
func Differing(a, b map[string]Answer) (methods []string) {
	for method, answer := range a {
		if other, ok := b[method]; ok && !Same(method, answer, other) {
			methods = append(methods, method)
		}
	}
	return methods
}

// Items returns the items of an answer.
func (l List) Items(answer Answer) (items []json.RawMessage) {
	var result map[string]json.RawMessage
	_ = json.Unmarshal(answer.Result, &result) // an error has no items
	_ = json.Unmarshal(result[l.Member], &items)
	return items
}

// ChangedTools returns, by name, why a call that was made from the old list must not run.
func ChangedTools(old, now Answer) map[string]string {
	terms := func(answer Answer) map[string]string {
		byName := map[string]string{}
		for _, item := range Tools.Items(answer) {
			var tool struct {
				Name                                   string
				InputSchema, OutputSchema, Annotations json.RawMessage
			}
			_ = json.Unmarshal(item, &tool) // what has no name is never called
			byName[tool.Name] = canonical(tool.InputSchema) + "\n" + canonical(tool.OutputSchema) + "\n" + canonical(tool.Annotations)
		}
		return byName
	}
	changed, current := map[string]string{}, terms(now)
	for name, before := range terms(old) {
		if after, ok := current[name]; !ok {
			changed[name] = "the server's tools have changed, and " + name + " is gone, so this call was not run"
		} else if after != before {
			changed[name] = "the schema or annotations of the tool " + name + " have changed since it was listed, so this call was not run; list the tools again"
		}
	}
	return changed
}

// Capabilities are what a server has declared, by name.
type Capabilities map[string]json.RawMessage

// Capabilities reads the handshake. It is nil if the entry has none.
func (e *Entry) Capabilities() Capabilities {
	for _, method := range []string{frames.MethodInitialize, frames.MethodDiscover} {
		greeting := struct{ Capabilities Capabilities }{Capabilities{}}
		if json.Unmarshal(e.Answers[method].Result, &greeting) == nil {
			return greeting.Capabilities
		}
	}
	return nil
}

// Has reports whether a capability is declared.
func (c Capabilities) Has(name string) bool { return c[name] != nil && string(c[name]) != "null" }

// Member returns a member of a capability, or nil.
func (c Capabilities) Member(name, member string) json.RawMessage {
	var members map[string]json.RawMessage
	_ = json.Unmarshal(c[name], &members) // then it has none
	return members[member]
}

// Eager says why the entry's server must run from the start, if it must.
func (e *Entry) Eager() string {
	capabilities := e.Capabilities()
	tools, listed := e.Answers[Tools.Method]
	switch {
	case capabilities.Member("experimental", "claude/channel") != nil:
		return "it declares a channel, on which it speaks unasked"
	case listed && len(Tools.Items(tools)) == 0, !listed && capabilities != nil && !capabilities.Has("tools"):
		return "it has no tools"
	case e.Changes >= 2:
		return "its answers differed at two starts in a row"
	}
	return ""
}
