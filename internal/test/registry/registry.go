// Package registry is an npm registry on loopback, for tests and benchmarks that run the real npx.
package registry

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha512"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"
)

// Registry serves the packages that were published to it.
type Registry struct {
	// URL stays the same when it is stopped and started.
	URL string

	mu       sync.Mutex
	server   *http.Server
	packages map[string][]*release // the latest last
	requests []string
	hold     func(path string) <-chan struct{}
}

type release struct {
	version  string
	manifest map[string]json.RawMessage
	tarball  func() ([]byte, error)
}

// New starts a registry with no packages.
func New() (*Registry, error) {
	r := &Registry{URL: "http://127.0.0.1:0", packages: map[string][]*release{}}
	return r, r.Start()
}

// Start has a stopped registry take connections again.
func (r *Registry) Start() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	listener, err := net.Listen("tcp", strings.TrimPrefix(r.URL, "http://"))
	if err != nil {
		return err
	}
	r.URL, r.server = "http://"+listener.Addr().String(), &http.Server{Handler: r}
	go r.server.Serve(listener) //nolint:errcheck // it ends with Stop
	return nil
}

// Stop closes all connections, and has new ones refused.
func (r *Registry) Stop() {
	r.mu.Lock()
	defer r.mu.Unlock()
	_ = r.server.Close() // it may be stopped already
}

// Hold keeps the requests whose path ends so unanswered, until release is called.
func (r *Registry) Hold(suffix string) (release func()) {
	released := make(chan struct{})
	r.mu.Lock()
	defer r.mu.Unlock()
	r.hold = func(path string) <-chan struct{} {
		if strings.HasSuffix(path, suffix) {
			return released
		}
		return nil
	}
	return sync.OnceFunc(func() { close(released) })
}

// Requests counts those so far whose path ends so.
func (r *Registry) Requests(suffix string) (count int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, path := range r.requests {
		if strings.HasSuffix(path, suffix) {
			count++
		}
	}
	return count
}

// Publish makes the package in a folder the latest of its name.
func (r *Registry) Publish(folder string) error {
	data, err := os.ReadFile(filepath.Join(folder, "package.json"))
	if err != nil {
		return err
	}
	var id struct{ Name, Version string }
	if err := json.Unmarshal(data, &id); err != nil {
		return err
	}
	fresh := &release{version: id.Version, tarball: sync.OnceValues(func() ([]byte, error) { return pack(folder) })}
	_ = json.Unmarshal(data, &fresh.manifest) // it was read just now
	r.mu.Lock()
	defer r.mu.Unlock()
	r.packages[id.Name] = append(r.packages[id.Name], fresh)
	return nil
}

// PublishInstalled publishes all that is installed in a project.
func (r *Registry) PublishInstalled(project string) error {
	data, err := os.ReadFile(filepath.Join(project, "node_modules", ".package-lock.json"))
	if err != nil {
		return err
	}
	var lock struct {
		Packages map[string]struct{ InBundle bool }
	}
	if err := json.Unmarshal(data, &lock); err != nil {
		return err
	}
	for folder, installed := range lock.Packages {
		if installed.InBundle {
			continue
		}
		if err := r.Publish(filepath.Join(project, folder)); err != nil {
			return err
		}
	}
	return nil
}

func (r *Registry) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	path := request.URL.Path
	name, file, isTarball := strings.Cut(path[1:], "/-/")
	r.mu.Lock()
	r.requests = append(r.requests, path)
	hold := r.hold
	r.mu.Unlock()
	if hold != nil && hold(path) != nil {
		select {
		case <-hold(path):
		case <-request.Context().Done():
			return
		}
	}
	r.mu.Lock()
	releases := r.packages[name]
	r.mu.Unlock()

	var body []byte
	var err error
	if len(releases) > 0 && !isTarball {
		w.Header().Set("Content-Type", "application/json")
		body, err = packument("http://"+request.Host, name, releases)
	}
	for _, release := range releases {
		if file == release.version+".tgz" {
			body, err = release.tarball()
		}
	}
	if err != nil || body == nil {
		http.Error(w, fmt.Sprint(err), http.StatusNotFound)
		return
	}
	w.Header().Set("Cache-Control", "public, max-age=300") // as the public registry has it
	w.Header().Set("ETag", `"`+integrity(body)+`"`)
	http.ServeContent(w, request, "", time.Time{}, bytes.NewReader(body))
}

// packument is the document that lists a package's releases.
func packument(base, name string, releases []*release) ([]byte, error) {
	versions := map[string]map[string]json.RawMessage{}
	for _, release := range releases {
		tarball, err := release.tarball()
		if err != nil {
			return nil, err
		}
		manifest := map[string]json.RawMessage{}
		for key, value := range release.manifest {
			manifest[key] = value
		}
		manifest["dist"] = fmt.Appendf(nil, `{"tarball":"%s/%s/-/%s.tgz","integrity":%q}`, base, name, release.version, integrity(tarball))
		versions[release.version] = manifest
	}
	all, err := json.Marshal(versions)
	return fmt.Appendf(nil, `{"name":%q,"dist-tags":{"latest":%q},"versions":%s}`, name, releases[len(releases)-1].version, all), err
}

func integrity(data []byte) string {
	sum := sha512.Sum512(data)
	return "sha512-" + base64.StdEncoding.EncodeToString(sum[:])
}

// pack leaves out the package's dependencies.
func pack(folder string) ([]byte, error) {
	var packed bytes.Buffer
	zipped, _ := gzip.NewWriterLevel(&packed, gzip.NoCompression) // the level is valid
	archive := tar.NewWriter(zipped)
	err := fs.WalkDir(os.DirFS(folder), ".", func(path string, entry fs.DirEntry, err error) error {
		if path == "node_modules" {
			return fs.SkipDir
		} else if err != nil || !entry.Type().IsRegular() {
			return err
		}
		data, err := os.ReadFile(filepath.Join(folder, path))
		if err == nil {
			err = archive.WriteHeader(&tar.Header{Name: "package/" + path, Mode: 0o644, Size: int64(len(data))})
		}
		if err == nil {
			_, err = archive.Write(data)
		}
		return err
	})
	_, _ = archive.Close(), zipped.Close() // a buffer takes all
	return packed.Bytes(), err
}
