package conn

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/mcplc/mcplc/internal/catalogue"
	"github.com/mcplc/mcplc/internal/frames"
)

// codeInternal is JSON-RPC's "internal error". SDKs read the codes from -32000
// on as a closed connection, and this one is still open.
const codeInternal = -32603

// metaSubscription is the member of _meta that names a notification's subscription.
const metaSubscription = "io.modelcontextprotocol/subscriptionId"

func replyLine(id frames.ID, member string, value []byte) []byte {
	return slices.Concat([]byte(`{"jsonrpc":"2.0","id":`+string(id)+`,"`+member+`":`), value, []byte("}\n"))
}

func resultLine(id frames.ID, result []byte) []byte { return replyLine(id, "result", result) }

func acknowledgeLine(subscription frames.ID, agreed []byte) []byte {
	return fmt.Appendf(nil, `{"jsonrpc":"2.0","method":%q,"params":{"_meta":{%q:%s},"notifications":%s}}`+"\n",
		methodAcknowledged, metaSubscription, subscription, agreed)
}

// changedLine announces a change, within a subscription if there is one.
func changedLine(method string, subscription frames.ID) []byte {
	if subscription == "" {
		return fmt.Appendf(nil, `{"jsonrpc":"2.0","method":%q}`+"\n", method)
	}
	return fmt.Appendf(nil, `{"jsonrpc":"2.0","method":%q,"params":{"_meta":{%q:%s}}}`+"\n", method, metaSubscription, subscription)
}

func errorLine(id frames.ID, message string) []byte {
	return fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,"error":{"code":%d,"message":%s}}`+"\n", id, codeInternal, quote("mcplc: "+message))
}

func cancelLine(id frames.ID, reason string) []byte {
	return fmt.Appendf(nil, `{"jsonrpc":"2.0","method":%s,"params":{"requestId":%s,"reason":%s}}`+"\n",
		quote(frames.MethodCancelled), id, quote("mcplc: "+reason))
}

func quote(s string) []byte {
	quoted, _ := json.Marshal(s) // a string always encodes
	return quoted
}

// params are the few members of a message that a session reads beyond its frame.
type params struct {
	catalogue.Params
	URI, Level    string
	Notifications map[string]json.RawMessage
}

// paramsOf leaves empty what it cannot read.
func paramsOf(line []byte) params {
	var message struct{ Params params }
	_ = json.Unmarshal(line, &message)
	if string(message.Params.Cursor) == "null" {
		message.Params.Cursor = nil
	}
	return message.Params
}
