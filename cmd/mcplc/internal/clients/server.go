package clients

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/mcplc/mcplc/cmd/mcplc/internal/clients/syntax"
)

// Transport is how a client reaches a server.
type Transport string

// The transports. Only a stdio server has a process to look after.
const (
	Stdio  Transport = "stdio"
	Remote Transport = "remote"
)

// Server is one entry of a file, with its variables as they are written.
type Server struct {
	Name      string
	Project   string // the folder that the file ties it to, if any
	Transport Transport
	Enabled   bool
	Wrapped   bool
	Command   string   // the server's own, also when it is wrapped
	Args      []string // likewise
	Problem   error    // why the entry cannot be understood, if so
	NoWrap    error    // why it should not be wrapped, if so
	Excluded  bool     // set by the caller, to have Wrap and Unwrap leave it alone

	client     *client
	entry      *syntax.Node
	commandMap *syntax.Node // the map with the command: the entry, Cline's transport, or Zed's older command
	commandKey string
	wrapper    []string // the words before Command, from mcplc's path to the "--"
}

var errUnknownEntry = errors.New("mcplc finds neither a command nor a url in it; check how its keys are spelled")

func readServer(name string, entry *syntax.Node) Server {
	s := Server{Name: name, Transport: Stdio, Args: []string{}, entry: entry, commandKey: "command"}
	s.Enabled = !isOneOf(entry.Get("disabled"), "true", "yes", "on") && !isOneOf(entry.Get("enabled"), "false", "no", "off")
	if nested := entry.Get("transport"); entry.Get("command") == nil && nested.Is(syntax.Map) {
		entry = nested
	}
	s.commandMap = entry
	switch {
	case entry.Get("command").Is(syntax.Map):
		s.commandMap, s.commandKey = entry.Get("command"), "path"
	case entry.Get("command") == nil && entry.Get("cmd") != nil:
		s.commandKey = "cmd"
	case entry.Get("command") == nil && entry.Get("executable") != nil:
		s.commandKey = "executable"
	}
	kind := cmp.Or(entry.Get("type").Scalar(), entry.Get("transportType").Scalar())
	command := s.commandMap.Get(s.commandKey)
	hasCommand := command.Scalar() != "" || command.Is(syntax.List, syntax.Map)
	hasAddress := slices.ContainsFunc([]string{"url", "serverUrl", "server_url", "baseUrl", "base_url", "httpUrl", "uri", "tcp"}, func(key string) bool {
		return cmp.Or(entry.Get(key), s.entry.Get(key)).Scalar() != ""
	})
	switch {
	case isBuiltIn(entry):
		s.Problem = errUnknownEntry
	case isRemoteType(kind), hasAddress && !hasCommand:
		s.Transport = Remote
	case hasCommand:
		s.Problem = s.readWords()
	case isStdioType(kind) || entry.Get("args") != nil || command.Is(syntax.String):
		s.Problem = fmt.Errorf("it has no %s; add one", s.commandKey)
	default:
		s.Problem = errUnknownEntry
	}
	return s
}

func isStdioType(kind string) bool {
	return strings.EqualFold(kind, "stdio") || strings.EqualFold(kind, "local")
}

func isOneOf(n *syntax.Node, words ...string) bool {
	return slices.Contains(words, strings.ToLower(n.Scalar()))
}

func isRemoteType(kind string) bool {
	kind = strings.ToLower(kind)
	return kind == "sse" || kind == "remote" || kind == "ws" || strings.HasSuffix(kind, "http")
}

// words returns the entry's command and arguments as the client sees them.
func (s *Server) words() []*syntax.Node {
	command := s.commandMap.Get(s.commandKey)
	if command.Is(syntax.List) {
		return command.Items
	}
	if args := s.commandMap.Get("args"); args != nil {
		return append([]*syntax.Node{command}, args.Items...)
	}
	return []*syntax.Node{command}
}

// list returns the list that holds the arguments, or nil.
func (s *Server) list() *syntax.Node {
	if command := s.commandMap.Get(s.commandKey); command.Is(syntax.List) {
		return command
	}
	return s.commandMap.Get("args")
}

func (s *Server) readWords() error {
	if list := s.list(); list != nil && !list.Is(syntax.List, syntax.Null) {
		return errors.New(`args is not a list; write it as ["first", "second"]`)
	}
	var words []string
	for i, word := range s.words() {
		if !word.Is(syntax.String, syntax.Number, syntax.Bool) {
			return fmt.Errorf("word %d of its command line is not text; put it in quotes", i+1)
		}
		words = append(words, word.Text)
	}
	if len(words) == 0 {
		return errors.New("its command is empty; add one")
	}
	s.wrapper, s.Wrapped = wrapperOf(words)
	own := words[len(s.wrapper):]
	s.Command, s.Args = own[0], own[1:]
	// Mistral Vibe, whose entries name their transport, adds args to a command that is a list.
	if args := s.commandMap.Get("args"); args != nil && args != s.list() && s.entry.Get("transport").Is(syntax.String) {
		for _, arg := range args.Items {
			s.Args = append(s.Args, arg.Text)
		}
	}
	return nil
}

// Client returns one of [Names], or "" for a file that could be any client's.
func (s *Server) Client() string { return s.client.name }

// Wrapper returns mcplc as the entry names it, and the flags that it gives to run. Both
// are empty unless the entry is wrapped and has "--" before the server's command.
func (s *Server) Wrapper() (mcplc string, flags []string) {
	if s.wrapper == nil {
		return "", nil
	}
	run := slices.Index(s.wrapper, "run")
	return s.wrapper[0], slices.Concat(s.wrapper[1:run], s.wrapper[run+1:len(s.wrapper)-1])
}

// Label names the server in a message.
func (s *Server) Label() string {
	if s.Project != "" {
		return s.Name + " (" + s.Project + ")"
	}
	return s.Name
}
