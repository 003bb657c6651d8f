package clients

import (
	"cmp"
	"slices"
	"strings"

	"github.com/mcplc/mcplc/cmd/mcplc/internal/clients/syntax"
)

// layout is a place within a file where a client keeps its servers: a map by name, or
// a list of entries that have a name.
type layout struct {
	keys   string // from the root, parted by slashes; * stands for a project's folder
	client string // whose layout it is, where the file's path does not say
	when   func(doc *syntax.Document, entries *syntax.Node) bool
	only   func(entry *syntax.Node) bool // tells servers from what else stands among them
}

// layouts is the table of layouts. Of the rows with the same keys, the first that fits counts.
var layouts = []layout{
	{keys: "mcpServers", client: "continue", when: isList},
	{keys: "mcpServers", client: "gemini", when: hasGeminiSettings},
	{keys: "mcpServers"},
	{keys: "projects/*/mcpServers", client: "claude-code"},
	{keys: "servers", client: "vscode", when: isMap},
	{keys: "mcp.servers", client: "vscode"},
	{keys: "mcp/servers", client: "vscode", when: isNoEntry},
	{keys: "mcp", client: "opencode", when: isOpencodes},
	{keys: "context_servers", client: "zed"},
	{keys: "mcp_servers", client: "codex", when: isTOML},
	{keys: "mcp_servers", client: "hermes"},
	{keys: "extensions", client: "goose", when: isMap, only: isGooseServer},
}

// findServers returns the servers of every layout, in the file's order.
func (f *File) findServers(known []client, owner *client) (servers []Server) {
	var visit func(n *syntax.Node, keys []string)
	visit = func(n *syntax.Node, keys []string) {
		if i := slices.IndexFunc(layouts, func(l layout) bool {
			_, whole := l.match(keys)
			return whole && (l.when == nil || l.when(f.doc, n))
		}); i >= 0 {
			servers = append(servers, layouts[i].read(n, keys, cmp.Or(owner, clientNamed(known, layouts[i].client)))...)
		}
		for _, m := range n.Members {
			if below := slices.Concat(keys, []string{m.Key}); keepServers(below) != syntax.KeepNone {
				visit(m.Value, below)
			}
		}
	}
	visit(f.doc.Root, nil)
	return servers
}

// keepServers is the filter that keeps what some layout names.
func keepServers(keys []string) syntax.Keep {
	keep := syntax.KeepNone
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
		if want, rest, _ = strings.Cut(rest, "/"); want == "" || want != "*" && want != key {
			return false, false
		}
	}
	return true, rest == ""
}

// read returns the servers among the entries that were found under keys.
func (l *layout) read(entries *syntax.Node, keys []string, owner *client) (servers []Server) {
	members := slices.Clone(entries.Members)
	for _, item := range entries.Items {
		members = append(members, syntax.Member{Key: item.Get("name").Scalar(), Value: item})
	}
	for _, m := range members {
		if l.only != nil && !l.only(m.Value) {
			continue
		}
		if s, ok := readServer(m.Key, m.Value); ok {
			s.client = owner
			if before, _, wild := strings.Cut(l.keys, "*"); wild {
				s.Project = keys[strings.Count(before, "/")]
			}
			servers = append(servers, s)
		}
	}
	return servers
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
	return n.Get("servers") == nil || isEntry(n.Get("servers"))
}

func hasGeminiSettings(doc *syntax.Document, _ *syntax.Node) bool {
	return cmp.Or(doc.Root.Get("mcp").Get("allowed"), doc.Root.Get("mcp").Get("excluded")) != nil
}

// isEntry tells one server from a map of servers.
func isEntry(n *syntax.Node) bool {
	return n.Get("command").Is(syntax.List, syntax.String) || n.Get("url").Is(syntax.String)
}

func isGooseServer(entry *syntax.Node) bool {
	kind := entry.Get("type").Scalar()
	return kind == "stdio" || isRemoteType(kind)
}
