package check

import (
	"cmp"
	"encoding/json"
	"fmt"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/internal/catalogue"
	"github.com/mcplc/mcplc/internal/frames"
)

// Lazy says whether a server can wait for its first call.
type Lazy struct {
	Possible bool `json:"possible"`
	// Reason is why not.
	Reason string `json:"reason,omitempty"`
	// Memory and Start are what a session saves that never calls it.
	Memory uint64        `json:"saves_memory_bytes,omitempty"`
	Start  time.Duration `json:"saves_ns,omitempty"`
}

// judgeLazy applies the rules of "run --lazy" to a server that has had no call yet.
func (c *Checker) judgeLazy(server *engine.Server, greeting *mcp.InitializeResult, tools []string) *Lazy {
	declared, _ := json.Marshal(greeting) // it was just decoded
	listed, _ := json.Marshal(map[string][]string{catalogue.Tools.Member: tools})
	entry := catalogue.Entry{Answers: map[string]catalogue.Answer{frames.MethodInitialize: {Result: declared}, frames.MethodListTools: {Result: listed}}}
	processes, _ := server.Processes() // what is seen will do
	listens := ""
	if port := catalogue.Port(processes); port != 0 {
		listens = fmt.Sprint("it listens on port ", port)
	}
	if reason := cmp.Or(listens, entry.Eager()); reason != "" {
		return &Lazy{Reason: reason}
	}
	var unused Report
	c.measure(server, &unused)
	return &Lazy{Possible: true, Memory: unused.Memory}
}
