package replay

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/text"
	"github.com/mcplc/mcplc/internal/usage"
	"github.com/mcplc/mcplc/replay/internal/analysis"
	"github.com/mcplc/mcplc/replay/internal/words"
)

// UsageReport is what servers did and cost over a period.
type UsageReport struct {
	History History
	// Servers has the one with the most CPU time first. It is not nil.
	Servers []ServerUsage

	query Query
	costs []*analysis.Cost
	// replicas has the sum of each in a report from [UsageReplicas].
	replicas []replica[analysis.Cost]
}

// ServerUsage is what one server did and cost in one scope.
type ServerUsage struct {
	// Replica is set only by [UsageReplicas].
	Replica string `json:"replica,omitempty"`
	Scope   string `json:"scope"`
	Server  string `json:"server"`
	// Sessions counts the times that a client had the server, over any number of starts.
	// CallingSessions are those with a call, and UnknownSessions those whose calls mcplc
	// did not record.
	Sessions        int `json:"sessions"`
	CallingSessions int `json:"calling_sessions"`
	UnknownSessions int `json:"unknown_sessions"`
	Starts          int `json:"starts"`
	CallStats
	CPU time.Duration `json:"cpu_ns"`
	// PeakMemory is the most that was resident in the tree of any one instance.
	PeakMemory uint64 `json:"peak_memory_bytes"`
	Version    string `json:"server_version,omitempty"`
	// Dormant is how long its sessions had no process and needed none, and SavedStarts how
	// many never needed one. SavedMemory is an estimate: that time by the least peak of any
	// instance of a server with this name.
	Dormant     time.Duration `json:"dormant_ns"`
	SavedStarts int           `json:"saved_starts"`
	SavedMemory float64       `json:"estimated_saved_byte_seconds"`
	// Tools is set if the query names a server, with the most called first.
	Tools []ToolUsage `json:"tools,omitempty"`
}

// ToolUsage is the calls of one tool, or of one other method.
type ToolUsage struct {
	Method string `json:"method"`
	Tool   string `json:"tool,omitempty"`
	CallStats
}

// CallStats sums up calls. A failure is any call that did not end well, and the median is
// off by at most a sixth.
type CallStats struct {
	Calls    uint64        `json:"calls"`
	Failures uint64        `json:"failures"`
	Median   time.Duration `json:"median_ns"`
	Slowest  time.Duration `json:"slowest_ns"`
}

// Usage sums up the servers that a query selects, whose subject is a name or "scope/name".
// A call counts at the time when its totals were recorded, which is up to a minute after it.
func Usage(ctx context.Context, path string, q Query) (*UsageReport, error) {
	q.Zone = cmp.Or(q.Zone, time.Local)
	src, err := open(path)
	if err != nil {
		return nil, err
	}
	costs := analysis.NewCosts(analysis.Query{Subject: q.Subject, Scope: q.Scope, Since: q.Since, Until: q.Until})
	if q.Subject == "" && q.Scope == nil { // a name is looked for in the whole history
		src.shortcut = src.shortcutTo(ctx, q.Since)
	}
	if err := src.addCosts(ctx, costs); err != nil {
		return nil, err
	}
	report := &UsageReport{History: src.History, Servers: []ServerUsage{}, query: q}
	report.costs, err = costs.Result()
	if err != nil {
		return nil, err
	}
	for _, c := range report.costs {
		row := serverUsage(c)
		if q.Subject != "" {
			row.Tools = toolUsages(c.Tools)
		}
		report.Servers = append(report.Servers, row)
	}
	return report, src.damage
}

// addCosts shows one log to costs, and then what lies beside it.
func (s *source) addCosts(ctx context.Context, costs *analysis.Costs) error {
	start, err := s.start(ctx)
	if err != nil {
		return err
	}
	costs.Resume(start.View, start.openings)
	if err := s.scan(ctx, 0, costs.Apply); err != nil {
		return err
	}
	now := newBeside(s.path)
	costs.Finish(now.lives, now.callsAfter)
	return nil
}

func serverUsage(c *analysis.Cost) ServerUsage {
	return ServerUsage{
		Scope: c.Scope, Server: c.Server, Sessions: c.Sessions, CallingSessions: c.Calling, UnknownSessions: c.Unknown, Starts: c.Starts,
		CallStats: callStats(c.Tools.Together()), CPU: c.CPU, PeakMemory: c.PeakMemory, Version: c.Version,
		Dormant: c.Dormant, SavedStarts: c.SavedStarts, SavedMemory: c.SavedMemory,
	}
}

func callStats(t *usage.Tool) CallStats {
	return CallStats{Calls: t.Calls(), Failures: t.Failures(), Median: t.Median(), Slowest: t.Slowest}
}

func toolUsages(tools []events.ToolUsage) (all []ToolUsage) {
	for i, t := range tools {
		all = append(all, ToolUsage{t.Method, t.Tool, callStats((*usage.Tool)(&tools[i]))})
	}
	slices.SortStableFunc(all, func(a, b ToolUsage) int { return cmp.Compare(b.Calls, a.Calls) })
	return all
}

// WriteText writes the report as `mcplc usage` does, safe for a terminal.
func (r *UsageReport) WriteText(w io.Writer) error {
	t := &textWriter{zone: cmp.Or(r.query.Zone, time.Local)}
	since := r.query.Since
	if since.Before(r.History.Begins) {
		since = r.History.Begins
	}
	switch {
	case r.History.Last == 0:
		t.paragraph("The log is empty.")
	case len(r.costs) == 0:
		t.paragraph("No server is on record since %s.", words.Time(since, t.zone))
	default:
		t.paragraph("Usage since %s:", words.Time(since, t.zone))
		t.costs("SERVER", r.costs, func(c *analysis.Cost) string { return words.Server(c.Scope, c.Server) })
		r.writeReplicas(t)
		r.writeDetail(t)
		r.writeUnused(t)
		r.writeSavings(t)
	}
	_, err := t.out.WriteTo(w)
	return err
}

func (r *UsageReport) writeReplicas(t *textWriter) {
	var sums []*analysis.Cost
	names := map[*analysis.Cost]string{}
	for _, replica := range r.replicas {
		sums = append(sums, replica.found)
		names[replica.found] = replica.name
	}
	if len(sums) > 0 {
		t.costs("REPLICA", sums, func(c *analysis.Cost) string { return names[c] })
	}
}

// writeDetail adds the table by tool for one server, or else that by scope if there are several.
func (r *UsageReport) writeDetail(t *textWriter) {
	if r.query.Subject == "" {
		scopes := analysis.Group(r.costs, func(k analysis.Key) analysis.Key { return analysis.Key{Scope: k.Scope} })
		if len(scopes) > 1 {
			t.costs("SCOPE", scopes, func(c *analysis.Cost) string { return cmp.Or(c.Scope, "-") })
		}
		return
	}
	tools := toolUsages(analysis.Group(r.costs, func(analysis.Key) analysis.Key { return analysis.Key{} })[0].Tools)
	if len(tools) == 0 {
		return
	}
	rows := [][]string{{"TOOL", "CALLS", "FAILED", "MEDIAN", "SLOWEST"}}
	for _, tool := range tools[:min(maxServers, len(tools))] {
		rows = append(rows, append([]string{cmp.Or(tool.Tool, tool.Method)}, tool.cells()...))
	}
	t.table(rows)
	t.more(len(tools) - maxServers)
}

func (s CallStats) cells() []string {
	if s.Calls == 0 {
		return []string{"0", "0", "-", "-"}
	}
	return []string{fmt.Sprint(s.Calls), fmt.Sprint(s.Failures), text.Latency(s.Median), text.Latency(s.Slowest)}
}

func (t *textWriter) costs(heading string, all []*analysis.Cost, name func(*analysis.Cost) string) {
	rows := [][]string{{heading, "SESSIONS", "CALLED IN", "CALLS", "FAILED", "MEDIAN", "SLOWEST", "CPU", "PEAK MEMORY"}}
	for _, c := range all[:min(maxServers, len(all))] {
		spent := []string{"-", "-"}
		if c.PeakMemory > 0 {
			spent = []string{text.Duration(c.CPU), humanize.IBytes(c.PeakMemory)}
		}
		rows = append(rows, slices.Concat([]string{name(c), fmt.Sprint(c.Sessions), fmt.Sprint(c.Calling)}, callStats(c.Tools.Together()).cells(), spent))
	}
	t.table(rows)
	t.more(len(all) - maxServers)
}

// writeUnused names the servers that nobody called, in any of the scopes asked about.
func (r *UsageReport) writeUnused(t *textWriter) {
	unused, unknown := map[string]int{}, 0
	for _, c := range analysis.Group(r.costs, func(k analysis.Key) analysis.Key { return analysis.Key{Server: k.Server} }) {
		unknown += c.Unknown
		if len(c.Tools) == 0 && c.Calling == 0 && c.Unknown == 0 {
			unused[words.Server("", c.Server)] = c.Sessions
		}
	}
	if unknown > 0 {
		t.paragraph("The calls of %s are unknown: an older mcplc ran the server, or its host kept the pipes.", text.Count(unknown, "session"))
	}
	var names []string
	for _, name := range slices.Sorted(maps.Keys(unused))[:min(maxServers, len(unused))] {
		names = append(names, fmt.Sprintf("%s (%s)", text.Clip(name, 100), text.Count(unused[name], "session")))
	}
	switch {
	case len(names) > 0:
		t.paragraph("Never called: %s.", strings.Join(names, ", "))
		t.more(len(unused) - maxServers)
	case unknown == 0 && r.query.Subject == "":
		t.paragraph("Every server was called.")
	}
}

func (r *UsageReport) writeSavings(t *textWriter) {
	all := analysis.Group(r.costs, func(analysis.Key) analysis.Key { return analysis.Key{} })[0]
	if all.Dormant == 0 && all.SavedStarts == 0 {
		t.paragraph("Nothing was saved, since no server was dormant. With --auto and --idle, an unused one has no process.")
		return
	}
	t.paragraph("Saved: %s that no session needed, and %s in which a server had no process.", text.Count(all.SavedStarts, "start"), text.Duration(all.Dormant))
	if all.SavedMemory > 0 {
		t.line("As an estimate, that kept %s of memory free for that long, going by each server's smallest peak.", humanize.IBytes(uint64(all.SavedMemory/all.Dormant.Seconds())))
	} else {
		t.line("There is no estimate of the memory, since none of those servers was measured.")
	}
}
