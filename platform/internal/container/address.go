package container

import (
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/platform/internal/proc"
)

// selectors are the variables that choose an engine. They are recorded before the
// program, as in a shell, and not as options: some have none, and a "docker" that is
// really podman ignores DOCKER_HOST but obeys --host.
var selectors = []option{
	{name: "DOCKER_HOST", kind: url},
	{name: "DOCKER_CONTEXT"},
	{name: "DOCKER_CONFIG", kind: path},
	{name: "DOCKER_CERT_PATH", kind: path},
	{name: "DOCKER_TLS"},
	{name: "DOCKER_TLS_VERIFY"},
	{name: "DOCKER_API_VERSION"},
	{name: "CONTAINER_HOST", kind: url},
	{name: "CONTAINER_CONNECTION"},
	{name: "CONTAINER_SSHKEY", kind: path},
	{name: "CONTAINERS_CONF", kind: path},
	{name: "CONTAINERS_CONF_OVERRIDE", kind: path},
	{name: "CONTAINERS_STORAGE_CONF", kind: path},
	{name: "PODMAN_CONNECTIONS_CONF", kind: path},
	{name: "STORAGE_DRIVER"},
	{name: "STORAGE_OPTS"},
	{name: "HOME", kind: path},
	{name: "XDG_CONFIG_HOME", kind: path},
	{name: "XDG_DATA_HOME", kind: path},
	{name: "XDG_RUNTIME_DIR", kind: path},
}

// address works out which engine a command reaches, in words that mean the same in
// any other directory and environment.
type address struct {
	proc.Command
	options []option
	// implied are variables that the command did not set.
	implied []string
}

func (a *address) record() *events.ContainerEngine {
	var words []string
	for _, variable := range selectors {
		variable.value = a.getenv(variable.name)
		if variable.value != "" {
			words = append(words, a.formatOption(variable))
		}
	}
	words = append(append(words, a.implied...), a.Path)
	for _, o := range a.options {
		if o.kind&noise == 0 {
			words = append(words, "--"+a.formatOption(o))
		}
	}
	return &events.ContainerEngine{Command: words}
}

func (a *address) formatOption(o option) string {
	switch {
	case o.kind&path != 0, o.kind&program != 0 && strings.Contains(o.value, "/"):
		o.value = absolutePath(a.Dir, o.value)
	case o.kind&url != 0:
		o.value = withoutPassword(o.value)
	}
	return o.name + "=" + o.value
}

func (a *address) option(name string) string {
	for _, o := range slices.Backward(a.options) {
		if o.name == name {
			return o.value
		}
	}
	return ""
}

func (a *address) getenv(name string) string { return getenv(a.Env, name) }

func getenv(env []string, name string) string {
	for _, entry := range slices.Backward(env) {
		if sets(entry, name) {
			return entry[len(name)+1:]
		}
	}
	return ""
}

func sets(entry, name string) bool {
	key, _, ok := strings.Cut(entry, "=")
	return ok && (key == name || runtime.GOOS == "windows" && strings.EqualFold(key, name))
}

func absolutePath(dir, file string) string {
	if file == "" || filepath.IsAbs(file) {
		return file
	}
	dir, _ = filepath.Abs(dir) // without a working directory nothing starts
	return filepath.Join(dir, file)
}

// withoutPassword does not parse the URL, so that a malformed one loses it too.
func withoutPassword(address string) string {
	start, at := 0, strings.LastIndexByte(address, '@')
	if scheme, _, ok := strings.Cut(address, "://"); ok {
		start = len(scheme + "://")
	}
	if at < start || strings.HasPrefix(address[start:], "/") {
		return address
	}
	user, _, _ := strings.Cut(address[start:at], ":")
	return address[:start] + user + address[at:]
}
