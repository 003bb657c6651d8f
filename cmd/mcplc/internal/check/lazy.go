package check

import (
	"context"
	"encoding/json"
	"iter"
	"os"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/internal/catalogue"
	"github.com/mcplc/mcplc/internal/frames"
	"github.com/mcplc/mcplc/internal/wait"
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

// listLimit is how long the lists other than the tools may take.
const listLimit = time.Second

// judgeLazy applies the rules of "run --lazy" to a server that has had no call yet, and has been
// watched since its handshake.
func (c *Checker) judgeLazy(ctx context.Context, spec engine.Spec, server *engine.Server, session *mcp.ClientSession, tools []*mcp.Tool, watch *catalogue.Watch) *Lazy {
	declared, _ := json.Marshal(session.InitializeResult()) // it was just decoded
	entry := catalogue.Entry{Answers: map[string]catalogue.Answer{
		frames.MethodInitialize: {Result: declared}, frames.MethodListTools: answerOf(catalogue.Tools.Member, tools),
	}}
	listing, cancel := context.WithTimeout(ctx, listLimit)
	defer cancel()
	if entry.Capabilities().Has("prompts") {
		entry.Answers[frames.MethodListPrompts] = answerOf("prompts", collect(session.Prompts(listing, nil)))
	}
	if entry.Capabilities().Has("resources") {
		entry.Answers[frames.MethodListResources] = answerOf("resources", collect(session.Resources(listing, nil)))
		entry.Answers[frames.MethodListTemplates] = answerOf("resourceTemplates", collect(session.ResourceTemplates(listing, nil)))
	}
	known, err := catalogue.Open(c.Dir, catalogue.Server{Command: spec.Command, Args: spec.Args, Dir: spec.Dir, Env: append(os.Environ(), spec.Env...)})
	if err != nil {
		return &Lazy{Reason: "its command cannot be found again"}
	}
	if known.Verdict(entry) == "" {
		entry.Activity = c.settle(ctx, server, watch)
	}
	if reason := known.Verdict(entry); reason != "" {
		return &Lazy{Reason: reason}
	}
	var unused Report
	c.measure(server, &unused)
	return &Lazy{Possible: true, Memory: unused.Memory}
}

// settle watches a server until it is at rest, or for the timeout.
func (c *Checker) settle(ctx context.Context, server *engine.Server, watch *catalogue.Watch) catalogue.Activity {
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	for {
		pause := watch.Look(false)
		if pause <= 0 || watch.Settled() {
			return watch.Activity
		}
		stopping := wait.Within(pause, server.Stopping())
		if stopping || ctx.Err() != nil {
			return watch.Activity
		}
	}
}

func answerOf[T any](member string, items []T) catalogue.Answer {
	result, _ := json.Marshal(map[string][]T{member: items}) // they were just decoded
	return catalogue.Answer{Result: result}
}

// collect returns the items of a list as far as they come.
func collect[T any](list iter.Seq2[T, error]) (items []T) {
	for item, err := range list {
		if err != nil {
			break
		}
		items = append(items, item)
	}
	return items
}
