// Package frames observes newline-delimited JSON-RPC as it passes, in constant memory and
// without changing a byte. It also carries the requests that mcplc itself makes of a server.
package frames

import (
	"bytes"
	"encoding/json"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Kind is the role of a JSON-RPC message.
type Kind uint8

// The kinds of message.
const (
	Request Kind = iota + 1
	Notification
	Result
	Error
)

// The MCP methods that matter to a server's life. Revision 2026-07-28 replaces
// the handshake, ping and the per-session settings with Discover and Listen.
const (
	MethodInitialize    = "initialize"
	MethodInitialized   = "notifications/initialized"
	MethodPing          = "ping"
	MethodDiscover      = "server/discover"
	MethodListen        = "subscriptions/listen"
	MethodCancelled     = "notifications/cancelled"
	MethodCallTool      = "tools/call"
	MethodListTools     = "tools/list"
	MethodListPrompts   = "prompts/list"
	MethodListResources = "resources/list"
	MethodListTemplates = "resources/templates/list"
	MethodListRoots     = "roots/list"
	MethodSetLevel      = "logging/setLevel"
	MethodSubscribe     = "resources/subscribe"
	MethodUnsubscribe   = "resources/unsubscribe"
)

// ID is a message's id as JSON text, spelled so that equal ids are equal
// strings. It is empty for an id that is null, missing or too long to keep.
type ID string

// Frame is what is kept of one message.
type Frame struct {
	Kind    Kind
	ID      ID
	Method  string
	Tool    string // the tool that a tools/call names
	Cancels ID     // the request that a notifications/cancelled names
	// Task and Status are those of a task that the message is about.
	Task, Status string
	// NeedsInput is set in a result that asks for the call to be repeated with the person's
	// input, and OpensPage in a message that sends the person to a page.
	NeedsInput, OpensPage bool
}

// Reply reports whether the message answers a request.
func (f Frame) Reply() bool { return f.Kind == Result || f.Kind == Error }

// Probe reports whether the message only asks if the other side is there.
func (f Frame) Probe() bool { return f.Method == MethodPing || f.Method == MethodDiscover }

// Call reports whether the message asks a server for work, rather than setting it up.
func (f Frame) Call() bool {
	switch f.Method {
	case MethodInitialize, MethodPing, MethodDiscover, MethodListen, MethodSetLevel, MethodSubscribe, MethodUnsubscribe:
		return false
	}
	return f.Kind == Request && !f.List()
}

// List reports whether the message asks for one of a server's lists.
func (f Frame) List() bool {
	switch f.Method {
	case MethodListTools, MethodListPrompts, MethodListResources, MethodListTemplates:
		return true
	}
	return false
}

// ListChanged reports whether the message says that one of a server's lists has changed.
func (f Frame) ListChanged() bool { return strings.HasSuffix(f.Method, "/list_changed") }

const (
	maxToken = 1024 // bytes kept of a key or value, enough for maxName written as escapes
	maxName  = 128  // bytes kept of a method or tool name
)

// message collects the members of the object being scanned.
type message struct {
	versioned, hasID, hasMethod, hasResult, hasError bool

	id, requestID              ID
	method, name, task, status string
	errorText                  string
	needsInput, url, urlError  bool
	isError, hasText           bool
	start, size                int64 // in bytes, the first within its line
}

func (m *message) frame() (f Frame, ok bool) {
	switch {
	case !m.versioned:
		return f, false
	case m.hasMethod && m.hasID:
		f = Frame{Kind: Request, ID: m.id, Method: m.method}
	case m.hasMethod:
		f = Frame{Kind: Notification, Method: m.method}
	case m.hasError:
		f = Frame{Kind: Error, ID: m.id}
	case m.hasResult:
		f = Frame{Kind: Result, ID: m.id}
	default:
		return f, false
	}
	if m.task != "" {
		f.Task, f.Status = m.task, m.status
	}
	f.NeedsInput = m.needsInput && f.Kind == Result
	f.OpensPage = m.url && f.Method == "elicitation/create" || m.urlError && f.Kind == Error
	switch f.Method {
	case MethodCallTool:
		f.Tool = m.name
	case MethodCancelled:
		f.Cancels = m.requestID
	}
	return f, true
}

// unescaped reports whether a string token means the bytes between its quotes.
func unescaped(token []byte) bool {
	return bytes.IndexByte(token, '\\') < 0 && utf8.Valid(token)
}

// unquote decodes a string token, which may have been cut at maxToken.
func unquote(token []byte) string {
	if len(token) < 2 || token[0] != '"' {
		return ""
	}
	if unescaped(token) {
		return string(token[1 : len(token)-1])
	}
	// The cut may have split an escape, which is at most this long.
	for end := len(token) - 1; end > 0 && end >= len(token)-len(`\u0000"`); end-- {
		var s string
		if err := json.Unmarshal(append(token[:end:end], '"'), &s); err == nil {
			return s
		}
	}
	return ""
}

// ParseID spells an id one way, since a peer may echo 1.0 as 1 or "\u0061" as "a".
func ParseID(token []byte) ID {
	if len(token) == 0 || len(token) >= maxToken {
		return ""
	}
	if token[0] != '0' && !bytes.ContainsFunc(token, func(r rune) bool { return r < '0' || r > '9' }) {
		return ID(token) // as most are
	}
	if token[0] == '"' {
		quoted, _ := json.Marshal(unquote(token)) // a string always encodes
		return ID(quoted)
	}
	if token[0] != '-' && (token[0] < '0' || token[0] > '9') || !json.Valid(token) {
		return ""
	}
	if bytes.ContainsAny(token, ".eE") {
		if n, err := strconv.ParseFloat(string(token), 64); err == nil && n == math.Trunc(n) && math.Abs(n) < 1<<53 {
			return ID(strconv.FormatInt(int64(n), 10))
		}
	}
	return ID(token)
}
