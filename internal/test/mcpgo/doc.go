// Package mcpgo shows and tests that github.com/mark3labs/mcp-go works with the
// engine. It is a module of its own, so that mcplc's users do not depend on mcp-go.
package mcpgo
