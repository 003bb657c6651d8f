package frames

// discoverParams is the least that revision 2026-07-28 asks of a request.
const discoverParams = `{"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28",` +
	`"io.modelcontextprotocol/clientCapabilities":{},"io.modelcontextprotocol/clientInfo":{"name":"mcplc","version":"1"}}}`

// ProbeRequest returns how to ask, in the connection's era, whether the server is there.
func (t *Tracker) ProbeRequest() (method, params string) {
	if read(t, func() bool { return t.legacy }) {
		return MethodPing, "{}"
	}
	return MethodDiscover, discoverParams
}
