package story

import (
	"slices"

	"github.com/mcplc/mcplc/events"
)

// mendings tell of each mend in a line: what went wrong, what mcplc did, and how to fix the cause.
var mendings = map[events.Mend]string{
	events.MendReconnect: "Mended: %s since the catalogue learned them, as after a login. The reconnect got the new ones; nothing needs fixing.",
	events.MendRecheck:   "Mended: %s since the catalogue learned them. mcplc found that in its daily check and told the client; reconnect if your client ignores that.",
	events.MendRetry:     "Mended: %s. mcplc kept the session, so that the next call tries again; fix the cause that the server's stderr or this account names.",
	events.MendAnnounce:  "Mended: %s, and its state was lost. mcplc said so in the first result of this one; to keep that state, prevent such ends or have the server save it.",
	events.MendNoise:     "Mended: it wrote to stdout, where only JSON-RPC belongs: %s. mcplc moved such lines to stderr; the server should write them there itself.",
	events.MendPath:      "Mended: %s. mcplc started it with the PATH that 'mcplc wrap' had noted; to do without that, set PATH in its entry or give full paths.",
}

func (w *writer) mends(inst *Instance) {
	for _, e := range inst.All(events.Mended) {
		sentence, known := mendings[e.Mend]
		if !known {
			sentence = "Mended: %s."
		}
		w.say(sentence, e.Reason)
	}
}

// WroteNoise reports whether it wrote other text than JSON-RPC to stdout, whether or not the client got that.
func (inst *Instance) WroteNoise() bool {
	diverted := func(e *events.Event) bool { return e.Mend == events.MendNoise }
	return inst.First(events.StrayOutput) != nil || slices.ContainsFunc(inst.All(events.Mended), diverted)
}
