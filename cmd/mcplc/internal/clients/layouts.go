package clients

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/mcplc/mcplc/cmd/mcplc/internal/clients/syntax"
)

// layout is a place within a file where a client keeps its servers: a map by name, or
// a list of entries that have a name.
type layout struct {
	keys    string // from the root, parted by slashes; * stands for a project's folder
	client  string // whose layout it is, where the file's path does not say
	when    func(doc *syntax.Document, entries *syntax.Node) bool
	single  bool  // the keys lead to one entry, which the root's name names
	generic bool  // other settings use these keys too, so what is no server may be in order
	noWrap  error // why its servers should not be wrapped
}

// layouts is the table of layouts. Of the rows with the same keys, the first that fits counts.
var layouts = []layout{
	{keys: "mcpServers", client: "continue", when: isList},
	{keys: "mcpServers", client: "gemini", when: hasGeminiSettings},
	{keys: "mcpServers"},
	{keys: "projects/*/mcpServers", client: "claude-code"},
	{keys: "servers", client: "vscode", when: isMap, generic: true},
	{keys: "mcp.servers", client: "vscode"},
	{keys: "mcp/servers", client: "vscode", when: isNoEntry},
	{keys: "settings/mcp.servers", client: "vscode"},
	{keys: "settings/mcp/servers", client: "vscode"},
	{keys: "customizations/vscode/mcp/servers", client: "vscode", noWrap: errContainer},
	{keys: "mcp", client: "opencode", when: isOpencodes, generic: true},
	{keys: "context_servers", client: "zed"},
	{keys: "mcp_servers", client: "vibe", when: isList},
	{keys: "mcp_servers", client: "codex", when: isTOML},
	{keys: "mcp_servers", client: "hermes"},
	{keys: "extensions", client: "goose", when: isMap, generic: true},
	{keys: "amp.mcpServers", client: "amp"},
	{keys: "server/mcp_config", client: "claude-desktop", single: true, noWrap: errManifest},
}

var (
	errContainer = errors.New("it starts inside a dev container, where this machine's mcplc is not; install mcplc there and write 'mcplc run --' before its command")
	errManifest  = errors.New("this is an extension's manifest, which an update replaces; to wrap the server, add it to claude_desktop_config.json and turn the extension off")
	errPlugin    = errors.New("this is a plugin's cached copy, which an update replaces; to wrap the server, add it to your own file and turn the plugin's off")
)

// findServers reads the servers of every layout, in the file's order.
func (f *File) findServers(known []client, owner *client) {
	var visit func(n *syntax.Node, keys []string)
	visit = func(n *syntax.Node, keys []string) {
		if i := slices.IndexFunc(layouts, func(l layout) bool {
			_, whole := l.match(keys)
			return whole && (l.when == nil || l.when(f.doc, n))
		}); i >= 0 {
			f.readEntries(&layouts[i], n, keys, cmp.Or(owner, clientNamed(known, layouts[i].client)))
		}
		for _, m := range n.Members {
			if below := slices.Concat(keys, []string{m.Key}); slices.ContainsFunc(layouts, func(l layout) bool {
				begins, _ := l.match(below)
				return begins
			}) {
				visit(m.Value, below)
			}
		}
	}
	visit(f.doc.Root, nil)
	f.noTopKey = f.hasServersAtRoot(owner)
	if f.noTopKey {
		f.Servers, f.Indirect = nil, nil
		f.readEntries(&layout{}, f.doc.Root, nil, cmp.Or(owner, clientNamed(known, "")))
	}
}

// hasServersAtRoot recognises a plugin's .mcp.json that has no top key. Other settings
// have a command too, such as a status line, so a file of another name must hold nothing else.
func (f *File) hasServersAtRoot(owner *client) bool {
	isServer := func(m syntax.Member) bool {
		kind := m.Value.Get("type").Scalar()
		return (isEntry(m.Value) || m.Value.Get("args").Is(syntax.List)) && (kind == "" || isStdioType(kind) || isRemoteType(kind))
	}
	members := f.doc.Root.Members
	if f.doc.Language != syntax.JSON || !slices.ContainsFunc(members, isServer) ||
		slices.ContainsFunc(f.Servers, func(s Server) bool { return s.Problem == nil }) {
		return false
	}
	return strings.HasSuffix(f.Path, "mcp.json") ||
		owner == nil && !slices.ContainsFunc(members, func(m syntax.Member) bool { return !isServer(m) })
}

// keepServers is the filter that keeps what some layout names, the name of an extension,
// and enough of each other key to tell whether it may be a server.
func keepServers(keys []string) syntax.Keep {
	keep := syntax.KeepNone
	switch {
	case len(keys) == 1 && keys[0] == "name", len(keys) == 2 && slices.Contains([]string{"command", "args", "url"}, keys[1]):
		return syntax.KeepAll
	case len(keys) == 1:
		keep = syntax.KeepSome
	}
	for i := range layouts {
		if begins, whole := layouts[i].match(keys); whole {
			return syntax.KeepAll
		} else if begins {
			keep = syntax.KeepSome
		}
	}
	return keep
}

// match reports whether the layout's keys begin with these, and whether it has no more.
func (l *layout) match(keys []string) (begins, whole bool) {
	rest := l.keys
	for _, key := range keys {
		var want string
		want, rest, _ = strings.Cut(rest, "/")
		if want == "" || want != "*" && want != key {
			return false, false
		}
	}
	return true, rest == ""
}

// readEntries adds the servers among the entries that were found under keys.
func (f *File) readEntries(l *layout, entries *syntax.Node, keys []string, owner *client) {
	members := slices.Clone(entries.Members)
	for _, item := range entries.Items {
		members = append(members, syntax.Member{Key: cmp.Or(item.Get("name"), item.Get("id")).Scalar(), Value: item})
	}
	switch {
	case l.single:
		members = []syntax.Member{{Key: f.doc.Root.Get("name").Scalar(), Value: entries}}
	case entries.Scalar() != "" && !l.generic: // a plugin may name another file here
		f.Indirect = append(f.Indirect, keys[len(keys)-1])
	}
	for _, m := range members {
		s := readServer(m.Key, m.Value)
		s.client, s.NoWrap = owner, cmp.Or(l.noWrap, owner.noWrap)
		if before, _, wild := strings.Cut(l.keys, "*"); wild {
			s.Project = keys[strings.Count(before, "/")]
		}
		switch {
		case !errors.Is(s.Problem, errUnknownEntry):
			f.Servers = append(f.Servers, s)
		case isComment(m), isBuiltIn(m.Value):
		case l.generic && m.Value.Get("type") == nil && (owner.name != l.client || !m.Value.Is(syntax.Map)):
		case isIndirect(m.Value):
			f.Indirect = append(f.Indirect, s.Label())
		default:
			f.Servers = append(f.Servers, s)
		}
	}
}

// clientNamed returns a nameless client for a file that could be anyone's.
func clientNamed(known []client, name string) *client {
	if i := slices.IndexFunc(known, func(c client) bool { return c.name == name }); i >= 0 {
		return &known[i]
	}
	return &client{variables: commonVariables}
}

func isList(_ *syntax.Document, n *syntax.Node) bool { return n.Is(syntax.List) }

func isMap(_ *syntax.Document, n *syntax.Node) bool { return n.Is(syntax.Map) }

func isTOML(doc *syntax.Document, _ *syntax.Node) bool { return doc.Language == syntax.TOML }

func isNoEntry(_ *syntax.Document, n *syntax.Node) bool { return !isEntry(n) }

// isOpencodes tells opencode's servers from VS Code's settings of the same name.
func isOpencodes(_ *syntax.Document, n *syntax.Node) bool {
	return n.Is(syntax.Map) && (n.Get("servers") == nil || isEntry(n.Get("servers")))
}

func hasGeminiSettings(doc *syntax.Document, _ *syntax.Node) bool {
	return cmp.Or(doc.Root.Get("mcp").Get("allowed"), doc.Root.Get("mcp").Get("excluded")) != nil
}

// isEntry tells one server from a map of servers.
func isEntry(n *syntax.Node) bool {
	return n.Get("command").Is(syntax.List, syntax.String) || n.Get("url").Is(syntax.String)
}

// isComment recognises how people write one in plain JSON, such as "_comment" or "//".
func isComment(m syntax.Member) bool {
	return !m.Value.Is(syntax.Map) && strings.IndexAny(m.Key, "_/#$") == 0
}

// isBuiltIn recognises Goose's extensions that are part of Goose.
func isBuiltIn(entry *syntax.Node) bool {
	return isOneOf(entry.Get("type"), "builtin", "platform", "frontend")
}

// isIndirect recognises a Zed extension's settings, and a switch for another file's server.
func isIndirect(entry *syntax.Node) bool {
	return entry.Get("settings") != nil || isOneOf(entry.Get("source"), "extension") ||
		len(entry.Members) == 1 && cmp.Or(entry.Get("enabled"), entry.Get("disabled")) != nil
}
