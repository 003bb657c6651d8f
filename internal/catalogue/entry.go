package catalogue

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/mcplc/mcplc/internal/frames"
)

// MaxList is the size of the longest list that is kept.
const MaxList = 16 << 20

// Entry is what a server has told one kind of client.
type Entry struct {
	// Learned is when the server last confirmed an entry that was looked up.
	Learned time.Time `cbor:"-"`
	// Answers are by method.
	Answers map[string]Answer
	// Changes counts the starts in a row at which they were not what was kept.
	Changes int
	// Roots is how long after its handshake the server asks for the client's roots, and
	// Settles how long after it a list last changed. Zero means never. Roots is negative for a
	// server that was waited for in vain.
	Roots, Settles time.Duration
	Activity       Activity
}

// Answer holds the server's own bytes: a result, or the error of an unknown method. It is
// empty for a request that the server ignores.
type Answer struct{ Result, Error []byte }

// AnswerOf reads a reply, and reports whether it is of a kind that can be kept.
func AnswerOf(line []byte) (Answer, bool) {
	const methodNotFound = -32601
	var reply struct{ Result, Error json.RawMessage }
	var failure struct{ Code int }
	if err := json.Unmarshal(line, &reply); err != nil {
		return Answer{}, false
	}
	_ = json.Unmarshal(reply.Error, &failure) // then it has no code
	if failure.Code != 0 {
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
	var pages []Answer
	for size, cursor := 0, json.RawMessage(nil); string(cursor) != "null"; {
		line, err := ask(cursor)
		if err != nil {
			return Answer{}, err
		}
		answer, ok := AnswerOf(line)
		// An empty cursor leads on like any other. Some servers mean the end by it, and refuse it or start over.
		if string(cursor) == `""` && (answer.Error != nil || Same(l.Method, pages[0], answer)) {
			break
		}
		size += len(line)
		if size > MaxList {
			return Answer{}, ErrTooLong
		} else if ok && answer.Error != nil && pages == nil {
			return answer, nil
		}
		page := membersOf(answer.Result)
		if !ok || !bytes.HasPrefix(page[l.Member], []byte("[")) {
			return Answer{}, ErrNotKept
		}
		pages, cursor = append(pages, answer), page["nextCursor"]
		if cursor == nil {
			break
		}
	}
	return l.join(pages), nil
}

func (l List) join(pages []Answer) Answer {
	if len(pages) == 1 {
		return pages[0]
	}
	var items [][]byte
	for _, page := range pages {
		array := membersOf(page.Result)[l.Member]
		if inner := bytes.TrimSpace(array[1 : len(array)-1]); len(inner) > 0 {
			items = append(items, inner)
		}
	}
	joined := membersOf(pages[0].Result)
	delete(joined, "nextCursor")
	joined[l.Member] = slices.Concat([]byte("["), bytes.Join(items, []byte(",")), []byte("]"))
	return Answer{Result: Object(joined)}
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
	if err := json.Unmarshal(text, &value); err != nil {
		return string(text)
	}
	sorted, _ := json.Marshal(value) // it was just decoded
	return string(sorted)
}

// Same reports whether two answers to a method tell a client the same.
func Same(method string, a, b Answer) bool {
	if bytes.Equal(a.Result, b.Result) && bytes.Equal(a.Error, b.Error) {
		return true
	}
	first, _ := meaningOf(method, a)
	second, _ := meaningOf(method, b)
	return bytes.Equal(first, second)
}

// meaningOf spells what an answer tells a client. The order of a list's items does not count, nor
// what stands beside them, such as a time to live. An answer is distinctive if only the same
// program would give it, unlike an error or an empty list.
func meaningOf(method string, answer Answer) (meaning []byte, distinctive bool) {
	i := slices.IndexFunc(Lists, func(l List) bool { return l.Method == method })
	switch {
	case answer.Error != nil:
		return []byte("refused"), false
	case answer.Result == nil:
		return []byte("ignored"), false
	case i < 0:
		return []byte(canonical(answer.Result)), bytes.Contains(answer.Result, []byte(`serverInfo"`))
	}
	var items []string
	for _, item := range Lists[i].Items(answer) {
		items = append(items, canonical(item))
	}
	slices.Sort(items)
	return []byte(strings.Join(items, ",")), len(items) > 0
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

// Capabilities are what a server has declared, by name.
type Capabilities map[string]json.RawMessage

// Capabilities reads the handshake. It is nil if the entry has none.
func (e *Entry) Capabilities() Capabilities {
	for _, method := range []string{frames.MethodInitialize, frames.MethodDiscover} {
		greeting := struct{ Capabilities Capabilities }{Capabilities{}}
		if err := json.Unmarshal(e.Answers[method].Result, &greeting); err == nil {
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
	case !SeesPorts:
		return "this system does not show whether it listens on a port"
	case e.Activity.Port != 0:
		return fmt.Sprint("it listens on port ", e.Activity.Port)
	case e.Activity.Indexes:
		return "it works unasked after its handshake and then rests, as if it built an index"
	case capabilities.Member("experimental", "claude/channel") != nil:
		return "it declares a channel, on which it speaks unasked"
	case listed && len(Tools.Items(tools)) == 0, !listed && capabilities != nil && !capabilities.Has("tools"):
		return "it has no tools"
	case e.Changes >= 2:
		return "its answers differed at two starts in a row"
	}
	return ""
}
