package survey

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mcplc/mcplc/internal/near"
	"github.com/mcplc/mcplc/replay/internal/story"
	"github.com/mcplc/mcplc/replay/internal/words"
)

// Answer is what a survey found for its question.
type Answer struct {
	// Run and Lives are those to tell of, in that order. Either may be missing.
	Run   *story.Run
	Lives []*story.Life
	// Servers are those that the question is about.
	Servers []*Server
}

// Tells reports whether l is one of the lives to tell of, as found by any reading of the log.
func (a Answer) Tells(l *story.Life) bool {
	return slices.ContainsFunc(a.Lives, func(told *story.Life) bool { return told.ID == l.ID })
}

// Answer returns what the survey found once it has seen everything. A name goes
// before an id that begins with the same letters.
func (s *Survey) Answer() (Answer, error) {
	switch {
	case s.q.Subject == "":
		if err := s.checkScope(); err != nil {
			return Answer{}, err
		}
		latest := s.trouble
		if latest == (pick{}) {
			latest = s.blemish
		}
		return s.answer(latest, func(Key) bool { return true }), nil
	case s.named.Life != nil:
		a := s.answer(s.namedTrouble, s.isSubject)
		if s.named.Life != s.namedTrouble.Life {
			a.Lives = append(a.Lives, s.named.Life)
		}
		return a, nil
	case s.idsAll == 1 && s.ids[0].Life != nil:
		l := s.ids[0].Life
		return s.answer(s.ids[0], func(k Key) bool { return k == Key{l.Scope, l.Server} }), nil
	case s.idsAll == 1:
		return s.answer(s.ids[0], func(k Key) bool { return s.hosted[k] }), nil
	}
	return Answer{}, s.notFound()
}

func (s *Survey) answer(p pick, keep func(Key) bool) Answer {
	a := Answer{Run: p.Run, Servers: s.sorted(keep)}
	switch {
	case p.Life != nil:
		a.Lives = []*story.Life{p.Life}
	case p.Run != nil && len(p.Run.Left) == 1: // there is room to tell of it in full
		a.Lives = p.Run.Left
	}
	return a
}

func (s *Survey) checkScope() error {
	if s.q.Scope == nil {
		return nil
	}
	var scopes []string
	for key := range s.names {
		if key.Scope == *s.q.Scope {
			return nil
		}
		scopes = append(scopes, key.Scope)
	}
	return fmt.Errorf("the log has no scope %q; %s", *s.q.Scope, hint(*s.q.Scope, scopes))
}

func (s *Survey) notFound() error {
	if err := s.checkScope(); err != nil {
		return err
	}
	var names []string
	for key := range s.names {
		if s.isSubject(key) {
			return fmt.Errorf("the log has a server %q, but not in that scope or at that time", s.q.Subject)
		}
		if strings.Contains(s.q.Subject, "/") {
			names = append(names, words.Server(key.Scope, key.Server))
		} else {
			names = append(names, key.Server)
		}
	}
	if s.idsAll == 0 {
		return fmt.Errorf("the log has no server, instance or run %q; %s", s.q.Subject, hint(s.q.Subject, names))
	}
	examples := words.List(s.ids, func(p pick) string {
		if p.Run != nil {
			return string(p.Run.ID) + " (a run)"
		}
		return string(p.Life.ID) + " (" + words.Server(p.Life.Scope, p.Life.Server) + ")"
	})
	return fmt.Errorf("%q is ambiguous: %d ids begin with it, such as %s; give more of the id", s.q.Subject, s.idsAll, examples)
}

func hint(word string, names []string) string {
	if suggestion := near.Suggest(word, names); suggestion != "" {
		return suggestion
	}
	if len(names) == 0 {
		return "it records no server at all"
	}
	return "'mcplc explain' lists the servers"
}
