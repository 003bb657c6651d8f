package container

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
)

// noSocket is recorded as a variable, and names the daemon's socket if it was missing
// when the command started.
const noSocket = "MCPLC_NO_SOCKET"

// findDaemon follows docker's own order: its options, its variables, its settings.
func (a *address) findDaemon() {
	context, host := a.option("context"), cmp.Or(a.option("host"), a.getenv("DOCKER_HOST"))
	if context == "" && host == "" {
		if context = a.getenv("DOCKER_CONTEXT"); context == "" {
			var config struct{ CurrentContext string }
			if !a.readSettings("config.json", &config) {
				return
			}
			// `docker context use` may choose another before the container is removed.
			context = cmp.Or(config.CurrentContext, "default")
			a.implied = append(a.implied, "DOCKER_CONTEXT="+context)
		}
	}
	if context != "" && context != "default" {
		var meta struct {
			Endpoints map[string]struct{ Host string }
		}
		folder := sha256.Sum256([]byte(context))
		a.readSettings(filepath.Join("contexts", "meta", hex.EncodeToString(folder[:]), "meta.json"), &meta)
		host = meta.Endpoints["docker"].Host
	} else if host == "" && runtime.GOOS != "windows" {
		host = "unix:///var/run/docker.sock"
	}
	if socket, local := strings.CutPrefix(host, "unix://"); local && filepath.IsAbs(socket) && missing(socket) {
		a.implied = append(a.implied, noSocket+"="+socket)
	}
}

// readSettings reports whether it is known where docker keeps them. Like docker, it
// goes on without a file that it cannot read.
func (a *address) readSettings(file string, into any) bool {
	dir, home := cmp.Or(a.option("config"), a.getenv("DOCKER_CONFIG")), a.getenv("HOME")
	if runtime.GOOS == "windows" {
		home = a.getenv("USERPROFILE")
	}
	if dir == "" && home == "" {
		return false
	}
	data, _ := os.ReadFile(a.absolute(filepath.Join(cmp.Or(dir, filepath.Join(home, ".docker")), file)))
	_ = json.Unmarshal(data, into)
	return true
}

// neverRan reports whether a request failed for want of a daemon that was not there at
// the start either, and so made no container. One that went away in between may have.
func (c client) neverRan(failure error) bool {
	for _, entry := range c.env {
		if socket, ok := strings.CutPrefix(entry, noSocket+"="); ok {
			return missing(socket) && strings.Contains(failure.Error(), socket)
		}
	}
	return false
}

func missing(path string) bool {
	_, err := os.Stat(path)
	return errors.Is(err, fs.ErrNotExist)
}
