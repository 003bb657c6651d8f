package container

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"os"
	"path/filepath"
	"runtime"
)

// findDaemon follows docker's own order: its options, its variables, its settings. It
// returns the daemon's URL, or "" if that is not known.
func (a *address) findDaemon() string {
	context, host := a.option("context"), cmp.Or(a.option("host"), a.getenv("DOCKER_HOST"))
	if context == "" && host == "" {
		context = a.getenv("DOCKER_CONTEXT")
		if context == "" {
			var config struct{ CurrentContext string }
			known := a.readSettings("config.json", &config)
			if !known {
				return ""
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
		return meta.Endpoints["docker"].Host
	}
	if runtime.GOOS == "windows" {
		return cmp.Or(host, "npipe:////./pipe/docker_engine")
	}
	return cmp.Or(host, "unix:///var/run/docker.sock")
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
	data, _ := os.ReadFile(absolutePath(a.Dir, filepath.Join(cmp.Or(dir, filepath.Join(home, ".docker")), file)))
	_ = json.Unmarshal(data, into)
	return true
}
