package container

import (
	"encoding/json"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/platform/internal/proc"
)

// locators are the variables that say where an engine's settings and store are, and
// that no option stands for. They are recorded before the program, as in a shell.
var locators = []string{
	"HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_RUNTIME_DIR",
	"CONTAINERS_CONF", "CONTAINERS_CONF_OVERRIDE", "CONTAINERS_STORAGE_CONF", "PODMAN_CONNECTIONS_CONF",
}

// selectors are the variables that are recorded as options.
var selectors = []string{
	"DOCKER_HOST", "DOCKER_CONTEXT", "DOCKER_CONFIG", "DOCKER_CERT_PATH", "DOCKER_TLS", "DOCKER_TLS_VERIFY",
	"CONTAINER_HOST", "CONTAINER_CONNECTION", "CONTAINER_SSHKEY", "STORAGE_DRIVER", "STORAGE_OPTS",
}

// address works out which engine a command reaches, in words that mean the same in
// any other directory and environment.
type address struct {
	proc.Command
	options []option
	// complete adds the options that the environment implies.
	complete func(*address)
}

func (a *address) record() *events.ContainerEngine {
	a.complete(a)
	var words []string
	for _, name := range locators {
		if value := a.getenv(name); value != "" {
			words = append(words, name+"="+a.absolute(value))
		}
	}
	words = append(words, a.absolute(a.Path))
	for _, o := range a.options {
		switch {
		case o.kind&noise != 0:
			continue
		case o.kind&path != 0, o.kind&program != 0 && strings.Contains(o.value, "/"):
			o.value = a.absolute(o.value)
		case o.kind&url != 0:
			o.value = withoutPassword(o.value)
		}
		words = append(words, "--"+o.name+"="+o.value)
	}
	return &events.ContainerEngine{Command: words}
}

func (a *address) completeDocker() {
	a.imply(option{"config", a.getenv("DOCKER_CONFIG"), path})
	if a.value("context") == "" {
		a.imply(option{"host", a.getenv("DOCKER_HOST"), url})
	}
	if a.value("host") == "" {
		a.imply(option{"context", a.getenv("DOCKER_CONTEXT"), text})
		// `docker context use` may choose another before the container is removed.
		a.imply(option{"context", a.currentContext(), text})
	}
	if a.getenv("DOCKER_TLS") != "" {
		a.imply(option{"tls", "true", toggle})
	}
	if a.getenv("DOCKER_TLS_VERIFY") != "" {
		a.imply(option{"tlsverify", "true", toggle})
	}
	if dir := a.getenv("DOCKER_CERT_PATH"); dir != "" {
		for _, o := range []option{{"tlscacert", "ca.pem", path}, {"tlscert", "cert.pem", path}, {"tlskey", "key.pem", path}} {
			// A missing file is an error only where an option names it.
			o.value = a.absolute(filepath.Join(dir, o.value))
			if _, err := os.Stat(o.value); err == nil {
				a.imply(o)
			}
		}
	}
}

func (a *address) currentContext() string {
	dir := a.value("config")
	if dir == "" {
		home := a.getenv("HOME")
		if runtime.GOOS == "windows" {
			home = a.getenv("USERPROFILE")
		}
		if home == "" {
			return "" // docker asks the user database, and will do so again
		}
		dir = filepath.Join(home, ".docker")
	}
	config := struct{ CurrentContext string }{"default"}
	data, _ := os.ReadFile(a.absolute(filepath.Join(dir, "config.json")))
	_ = json.Unmarshal(data, &config) // docker too goes on without a file it cannot read
	return config.CurrentContext
}

func (a *address) completePodman() {
	if a.value("connection")+a.value("context")+a.value("url")+a.value("host") == "" {
		a.imply(option{"connection", a.getenv("CONTAINER_CONNECTION"), text})
		if a.value("connection") == "" {
			a.imply(option{"url", a.getenv("CONTAINER_HOST"), url})
		}
	}
	if a.value("url")+a.value("host") != "" {
		a.imply(option{"identity", a.getenv("CONTAINER_SSHKEY"), path})
	}
	// A remote client has no options for storage.
	if runtime.GOOS == "linux" && a.value("connection")+a.value("url")+a.value("host")+a.value("remote") == "" {
		a.imply(option{"storage-driver", a.getenv("STORAGE_DRIVER"), text})
		a.imply(option{"storage-opt", a.getenv("STORAGE_OPTS"), text})
	}
}

// imply adds an option unless it is empty or was given.
func (a *address) imply(o option) {
	if o.value != "" && a.value(o.name) == "" {
		a.options = append(a.options, o)
	}
}

func (a *address) value(name string) string {
	for _, o := range slices.Backward(a.options) {
		if o.name == name {
			return o.value
		}
	}
	return ""
}

func (a *address) getenv(name string) string {
	for _, entry := range slices.Backward(a.Env) {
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

func (a *address) absolute(file string) string {
	if file == "" || filepath.IsAbs(file) {
		return file
	}
	dir, _ := filepath.Abs(a.Dir) // without a working directory nothing starts
	return filepath.Join(dir, file)
}

// withoutPassword does not parse the URL, so that a malformed one loses it too.
func withoutPassword(address string) string {
	start, at := 0, strings.LastIndexByte(address, '@')
	if scheme, _, ok := strings.Cut(address, "://"); ok {
		start = len(scheme + "://")
	}
	if at < start || address[start] == '/' {
		return address
	}
	user, _, _ := strings.Cut(address[start:at], ":")
	return address[:start] + user + address[at:]
}
