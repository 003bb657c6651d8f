package session

import (
	"encoding/json"
	"fmt"

	"github.com/mcplc/mcplc/internal/frames"
)

// codeInternal is JSON-RPC's "internal error". SDKs read the codes from -32000
// on as a closed connection, and this one is still open.
const codeInternal = -32603

func resultLine(id frames.ID, result []byte) []byte {
	return fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,"result":%s}`+"\n", id, result)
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

// details are the few members of a message that a session reads beyond its frame.
type details struct {
	Result json.RawMessage `json:"result"`
	Params struct {
		URI  string `json:"uri"`
		Meta struct {
			Subscription json.RawMessage `json:"io.modelcontextprotocol/subscriptionId"`
		} `json:"_meta"`
	} `json:"params"`
}

// detailsOf leaves empty what it cannot read.
func detailsOf(line []byte) (d details) {
	_ = json.Unmarshal(line, &d)
	return d
}
