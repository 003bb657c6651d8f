package analysis

import (
	"fmt"
	"slices"

	"github.com/mcplc/mcplc/replay/internal/story"
)

// maxVersions is how many of a server's latest versions are compared.
const maxVersions = 4

// version is how one version of a server has done.
type version struct {
	name string
	// since is the seq of its first instance.
	since         uint64
	starts, calls share
	// failed is the latest instance that failed, or had a call that did.
	failed *story.Instance
}

type share struct{ failed, all uint64 }

// worseThan reports whether there are enough failures, in a fifth of all or more, and four
// times as often as before.
func (s share) worseThan(before share, enough uint64) bool {
	return s.failed >= enough && 5*s.failed >= s.all && before.all > 0 && s.failed*before.all >= 4*before.failed*s.all
}

// followVersion compares the latest version to have appeared with the one before it.
func (s *Server) followVersion(inst *story.Instance) {
	name := inst.Usage.Version
	if name == "" {
		return
	}
	at := slices.IndexFunc(s.versions, func(v *version) bool { return v.name == name })
	if at < 0 {
		at = len(s.versions)
		s.versions = append(s.versions, &version{name: name, since: inst.Seq})
	}
	s.versions[at].add(inst)
	// Instances come in the order of their ends, so an old version may come late.
	slices.SortFunc(s.versions, func(a, b *version) int { return int(a.since - b.since) })
	s.versions = s.versions[max(0, len(s.versions)-maxVersions):]
	s.drop(NewVersionFails)
	if len(s.versions) < 2 {
		return
	}
	before, latest := s.versions[len(s.versions)-2], s.versions[len(s.versions)-1]
	now, was, what := latest.starts, before.starts, "starts"
	if !now.worseThan(was, 2) {
		now, was, what = latest.calls, before.calls, "calls"
		if !now.worseThan(was, 3) {
			return
		}
	}
	f := s.finding(NewVersionFails)
	f.Count = int(now.failed)
	f.note = fmt.Sprintf("%d of %d %s failed with version %s, and %d of %d with %s", now.failed, now.all, what, latest.name, was.failed, was.all, before.name)
	f.setLatest(latest.failed)
}

func (v *version) add(inst *story.Instance) {
	calls, crashed := inst.Usage.Tools.Together(), inst.Outcome().Failure()
	v.since = min(v.since, inst.Seq)
	v.starts.all++
	if crashed {
		v.starts.failed++
	}
	v.calls.all += calls.Calls()
	v.calls.failed += calls.Failures()
	if crashed || calls.Failures() > 0 {
		v.failed = inst
	}
}
