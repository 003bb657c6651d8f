package clients

import (
	"path/filepath"
	"slices"

	"github.com/mcplc/mcplc/cmd/mcplc/internal/clients/syntax"
)

// findServers knows where each client keeps its servers.
func findServers(path string, doc *syntax.Document) []Server {
	var servers []Server
	add := func(entries *syntax.Node, variables dialect, project string) {
		if entries == nil {
			return
		}
		for _, m := range entries.Members {
			if server, ok := readServer(m.Key, m.Value); ok {
				server.dialect, server.Project = variables, project
				servers = append(servers, server)
			}
		}
	}
	for _, top := range doc.Root.Members {
		switch value := top.Value; top.Key {
		case "mcpServers":
			if value.Is(syntax.List) { // Continue
				add(byName(value), secretVariables, "")
			} else {
				add(value, dialectOfFile(path, doc.Root), "")
			}
		case "projects": // Claude Code
			for _, project := range value.Members {
				add(project.Value.Get("mcpServers"), shellVariables, project.Key)
			}
		case "servers", "mcp.servers": // VS Code
			add(value, editorVariables, "")
		case "mcp":
			if nested := value.Get("servers"); nested != nil && !isEntry(nested) { // VS Code
				add(nested, editorVariables, "")
			} else { // opencode; Gemini's settings of this name hold nothing like an entry
				add(value, braceVariables, "")
			}
		case "context_servers": // Zed
			add(value, 0, "")
		case "mcp_servers":
			if doc.Language == syntax.TOML { // Codex
				add(value, 0, "")
			} else { // hermes-agent
				add(value, shellVariables|envVariables|homeTilde, "")
			}
		case "extensions": // Goose
			add(&syntax.Node{Members: slices.DeleteFunc(slices.Clone(value.Members), notGooseServer)}, 0, "")
		}
	}
	return servers
}

// byName turns a list of entries that carry their names into a map.
func byName(list *syntax.Node) *syntax.Node {
	entries := &syntax.Node{Kind: syntax.Map}
	for _, item := range list.Items {
		entries.Members = append(entries.Members, syntax.Member{Key: item.Get("name").Scalar(), Value: item})
	}
	return entries
}

// isEntry tells one server from a map of servers.
func isEntry(n *syntax.Node) bool {
	return n.Get("command").Is(syntax.List, syntax.String) || n.Get("url").Is(syntax.String)
}

func notGooseServer(m syntax.Member) bool {
	kind := m.Value.Get("type").Scalar()
	return kind != "stdio" && !isRemoteType(kind)
}

// dialectOfFile tells apart the clients that share the key mcpServers. A file that
// could be anyone's gets every variable that is written with ${}.
func dialectOfFile(path string, root *syntax.Node) dialect {
	path, _ = filepath.Abs(path) // without it there is only less to go by
	name, folder := filepath.Base(path), filepath.Base(filepath.Dir(path))
	switch {
	case name == "claude_desktop_config.json":
		return 0
	case name == ".mcp.json" || name == ".claude.json":
		return shellVariables
	case folder == ".gemini" || root.Get("mcp").Get("allowed") != nil || root.Get("mcp").Get("excluded") != nil:
		return shellVariables | bareVariables
	}
	return shellVariables | editorVariables&^homeTilde
}
