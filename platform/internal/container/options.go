package container

import (
	"slices"
	"strings"
)

// kind is how an option is parsed and recorded.
type kind uint8

const (
	toggle    kind = 1 << iota // takes no value, except after "="
	path                       // a file, which may be relative
	program                    // a path, or a name to look up
	url                        // may hold a password
	noise                      // has no bearing on which engine answers
	afterVerb                  // also accepted among the options of run
	text      kind = 0
)

// grammar is a program's global options by their long names, and its short ones.
type grammar struct {
	long  func(name string) (kind, bool)
	short string // pairs such as "H:host"
}

type option struct {
	name, value string
	kind        kind
}

var dockerOptions = grammar{short: "c:context D:debug H:host l:log-level", long: func(name string) (kind, bool) {
	switch name {
	case "context":
		return text, true
	case "host":
		return url, true
	case "config", "tlscacert", "tlscert", "tlskey":
		return path, true
	case "tls", "tlsverify":
		return toggle, true
	case "debug":
		return toggle | noise, true
	case "log-level":
		return noise, true
	}
	return 0, false
}}

var podmanOptions = grammar{short: "c:connection D:debug H:host r:remote", long: func(name string) (kind, bool) {
	switch name {
	case "connection", "context", "ssh", "module":
		return text, true
	case "url", "host":
		return url, true
	case "identity", "config", "tls-ca", "tls-cert", "tls-key":
		return path, true
	case "remote":
		return toggle, true
	case "out":
		return noise, true
	case "noout":
		return toggle | noise, true
	case "cgroup-manager", "db-backend", "events-backend", "namespace", "network-backend",
		"runtime-flag", "storage-driver", "storage-opt":
		return afterVerb, true
	case "root", "runroot", "tmpdir", "imagestore", "volumepath", "network-config-dir", "cni-config-dir":
		return path | afterVerb, true
	case "runtime", "conmon", "network-cmd-path":
		return program | afterVerb, true
	case "transient-store":
		return toggle | afterVerb, true
	case "log-level", "hooks-dir", "cdi-spec-dir", "registries-conf", "default-mounts-file", "max-workers":
		return noise | afterVerb, true
	case "debug", "syslog", "trace":
		return toggle | noise | afterVerb, true
	}
	return 0, false
}}

// composeOptions stand between "compose" and its verb.
var composeOptions = grammar{short: "f:file p:project-name", long: func(name string) (kind, bool) {
	switch name {
	case "file", "project-name", "project-directory", "profile", "env-file", "ansi", "progress", "parallel":
		return noise, true
	case "compatibility", "all-resources":
		return toggle | noise, true
	}
	return 0, false
}}

// leading parses the options before the verb. It gives up at one that it does not
// know, which could take a value or select another engine.
func (g grammar) leading(args []string) (found []option, rest []string, ok bool) {
	for len(args) > 0 && strings.HasPrefix(args[0], "-") {
		word := args[0]
		args = args[1:]
		if !strings.HasPrefix(word, "--") {
			word, args = g.spellOut(word, args)
		}
		name, value, valued := strings.Cut(strings.TrimPrefix(word, "--"), "=")
		k, known := g.long(name)
		switch {
		case !known, !valued && k&toggle == 0 && len(args) == 0:
			return nil, nil, false
		case !valued && k&toggle != 0:
			value = "true"
		case !valued:
			value, args = args[0], args[1:]
		}
		found = append(found, option{name, value, k})
	}
	return found, args, true
}

// spellOut gives the first option of a word such as -Hhost or -Dl its long name, and
// hands back any options that follow it in the word.
func (g grammar) spellOut(word string, args []string) (string, []string) {
	for pair := range strings.FieldsSeq(g.short) {
		letter, name, _ := strings.Cut(pair, ":")
		tail, ok := strings.CutPrefix(word, "-"+letter)
		switch k, _ := g.long(name); {
		case !ok:
		case tail == "" || tail[0] == '=':
			return "--" + name + tail, args
		case k&toggle != 0:
			return "--" + name, append([]string{"-" + tail}, args...)
		default:
			return "--" + name + "=" + tail, args
		}
	}
	return word, args
}

// runToggles are the options of `run` that take no value.
const runToggles = "detach disable-content-trust env-host help http-proxy init interactive no-healthcheck " +
	"no-hostname no-hosts oom-kill-disable passwd privileged publish-all quiet read-only read-only-tmpfs " +
	"replace rm rmi rootfs sig-proxy tls-verify tty unsetenv-all use-api-socket"

// amongRunOptions finds the global options between the verb and the image. What
// follows the image belongs to the container's program.
func (g grammar) amongRunOptions(args []string) (found []option, image string) {
	for len(args) > 0 && strings.HasPrefix(args[0], "-") && args[0] != "--" {
		name, long := strings.CutPrefix(args[0], "--")
		name, _, valued := strings.Cut(name, "=")
		k, _ := g.long(name)
		words := 1
		takesNext := len(strings.TrimLeft(name, "-diPqt")) == 1
		if long {
			takesNext = k&toggle == 0 && !slices.Contains(strings.Fields(runToggles), name)
		}
		if takesNext && !valued {
			words = min(2, len(args))
		}
		if k&afterVerb != 0 {
			global, _, _ := g.leading(args[:words])
			found = append(found, global...)
		}
		args = args[words:]
	}
	if len(args) > 0 && args[0] != "--" {
		image = args[0]
	}
	return found, image
}
