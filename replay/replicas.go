package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/mcplc/mcplc/replay/internal/analysis"
	"github.com/mcplc/mcplc/store"
)

// replica is one of several state directories, and what was found in it.
type replica[T any] struct {
	name  string
	found *T
}

// ExplainReplicas is [Explain] for the state directories of several replicas. Each is named by
// the part of its path that tells them apart, and the accounts of the one with the latest come
// first. A subject need be known to only one. If some cannot be read, it returns the rest with the error.
func ExplainReplicas(ctx context.Context, paths []string, q Query) (*Explanation, error) {
	if len(paths) == 1 {
		return Explain(ctx, paths[0], q)
	}
	replicas, err := readReplicas(paths, func(path string) (*Explanation, error) { return Explain(ctx, path, q) })
	if len(replicas) == 0 {
		return nil, err
	}
	slices.SortStableFunc(replicas, func(a, b replica[Explanation]) int { return b.found.latest().Compare(a.found.latest()) })
	all := &Explanation{Accounts: []Account{}, Patterns: []Pattern{}, Servers: []Tally{}, Notes: []string{}, replicas: replicas}
	for _, r := range replicas {
		all.History.widen(r.found.History)
		for _, a := range r.found.Accounts {
			a.Replica = r.name
			all.Accounts = append(all.Accounts, a)
		}
		for _, p := range r.found.Patterns {
			p.Replica = r.name
			all.Patterns = append(all.Patterns, p)
		}
		for _, s := range r.found.Servers {
			s.Replica = r.name
			all.Servers = append(all.Servers, s)
		}
		for _, note := range r.found.Notes {
			all.Notes = append(all.Notes, r.name+": "+note)
		}
	}
	slices.SortStableFunc(all.Patterns, func(a, b Pattern) int {
		return analysis.Pattern(a.Kind).Rank() - analysis.Pattern(b.Kind).Rank()
	})
	slices.SortStableFunc(all.Servers, func(a, b Tally) int {
		return cmp.Or(b.Failures-a.Failures, b.ForcedKills-a.ForcedKills, b.Orphans-a.Orphans,
			cmp.Compare(a.Scope, b.Scope), cmp.Compare(a.Server, b.Server), cmp.Compare(a.Replica, b.Replica))
	})
	return all, err
}

// latest returns the time of the last event behind the first account, or the zero time.
func (x *Explanation) latest() time.Time {
	if len(x.Accounts) == 0 || len(x.Accounts[0].Events) == 0 {
		return time.Time{}
	}
	behind := x.Accounts[0].Events
	return behind[len(behind)-1].Time
}

// UsageReplicas is [Usage] for the state directories of several replicas, taken as by
// [ExplainReplicas]. Servers has a row for each replica that ran a server, and the text sums them.
func UsageReplicas(ctx context.Context, paths []string, q Query) (*UsageReport, error) {
	if len(paths) == 1 {
		return Usage(ctx, paths[0], q)
	}
	replicas, err := readReplicas(paths, func(path string) (*UsageReport, error) { return Usage(ctx, path, q) })
	if len(replicas) == 0 {
		return nil, err
	}
	all := &UsageReport{Servers: []ServerUsage{}, query: q}
	for _, r := range replicas {
		all.History.widen(r.found.History)
		for _, row := range r.found.Servers {
			row.Replica = r.name
			all.Servers = append(all.Servers, row)
		}
		all.costs = append(all.costs, r.found.costs...)
		// An idle replica has a row too.
		sum := analysis.Group(append(r.found.costs, &analysis.Cost{}), func(analysis.Key) analysis.Key { return analysis.Key{} })
		all.replicas = append(all.replicas, replica[analysis.Cost]{r.name, sum[0]})
	}
	all.costs = analysis.Group(all.costs, func(k analysis.Key) analysis.Key { return k })
	slices.SortStableFunc(all.Servers, func(a, b ServerUsage) int { return cmp.Compare(b.CPU, a.CPU) })
	return all, err
}

// widen makes the bounds cover another log's.
func (h *History) widen(other History) {
	if h.Begins.IsZero() || !other.Begins.IsZero() && other.Begins.Before(h.Begins) {
		h.Begins = other.Begins
	}
	h.First, h.Last = max(h.First, other.First), max(h.Last, other.Last)
}

// readReplicas reads each path. That a log lacks what was asked for is an error only if all do.
func readReplicas[T any](paths []string, read func(path string) (*T, error)) ([]replica[T], error) {
	names, err := replicaNames(paths)
	if err != nil {
		return nil, err
	}
	var replicas []replica[T]
	var failures, misses []error
	for i, path := range paths {
		found, err := read(path)
		if found != nil {
			replicas = append(replicas, replica[T]{names[i], found})
		}
		if err == nil {
			continue
		}
		err = fmt.Errorf("%s: %w", names[i], err)
		if errors.As(err, new(analysis.NotFoundError)) && !errors.Is(err, store.ErrDamaged) {
			misses = append(misses, err)
		} else {
			failures = append(failures, err)
		}
	}
	if len(replicas) == 0 {
		failures = append(failures, misses...)
	}
	return replicas, errors.Join(failures...)
}

// replicaNames drops the folders that all paths begin or end with, as in copies/NAME/mcplc.
func replicaNames(paths []string) ([]string, error) {
	if len(paths) == 0 {
		return nil, errors.New("no state directory was named")
	}
	parts, infos := make([][]string, len(paths)), make([]os.FileInfo, len(paths))
	for i, path := range paths {
		absolute, err := filepath.Abs(path)
		if err != nil {
			return nil, err
		}
		infos[i], err = os.Stat(absolute)
		if err != nil {
			return nil, err
		}
		if j := slices.IndexFunc(infos[:i], func(other os.FileInfo) bool { return os.SameFile(other, infos[i]) }); j >= 0 {
			return nil, fmt.Errorf("%s and %s are the same, and would be counted twice; name each replica once", paths[j], path)
		}
		parts[i] = strings.Split(filepath.ToSlash(absolute), "/")
	}
	for range 2 { // from the front, and then from the back
		for !slices.ContainsFunc(parts, func(p []string) bool { return len(p) == 1 || p[0] != parts[0][0] }) {
			for i := range parts {
				parts[i] = parts[i][1:]
			}
		}
		for _, p := range parts {
			slices.Reverse(p)
		}
	}
	names := make([]string, len(paths))
	for i, p := range parts {
		names[i] = strings.Join(p, "/")
	}
	return names, nil
}
