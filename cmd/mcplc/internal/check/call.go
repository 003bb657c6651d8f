package check

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcplc/mcplc/internal/text"
)

// Call is a tool to call before the stop. Many servers leak only once they were used.
type Call struct {
	Tool      string
	Arguments json.RawMessage
}

// ParseCall reads "TOOL" or "TOOL=JSON".
func ParseCall(text string) (Call, error) {
	tool, arguments, given := strings.Cut(text, "=")
	if !given {
		arguments = "{}"
	}
	var object map[string]json.RawMessage
	err := json.Unmarshal([]byte(arguments), &object)
	if tool == "" || err != nil || object == nil {
		return Call{}, fmt.Errorf(`%q is not a call; give TOOL, or TOOL={"argument":"value"}`, tool)
	}
	return Call{tool, json.RawMessage(arguments)}, nil
}

func (c Call) make(ctx context.Context, session *mcp.ClientSession) error {
	result, err := session.CallTool(ctx, &mcp.CallToolParams{Name: c.Tool, Arguments: c.Arguments})
	if err != nil || !result.IsError {
		return err
	}
	for _, content := range result.Content {
		if message, ok := content.(*mcp.TextContent); ok {
			return errors.New(text.Clip(message.Text, maxQuote))
		}
	}
	return errors.New("it returned an error")
}
