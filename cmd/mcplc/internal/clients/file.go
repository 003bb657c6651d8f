// Package clients reads the MCP servers in a client's configuration file, and puts
// mcplc in front of them or takes it away again.
package clients

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/mcplc/mcplc/cmd/mcplc/internal/clients/syntax"
)

const maxSize = 256 << 20

var errTooBig = errors.New("it is over 256 MiB; is this a client's file?")

// File is a client's configuration as it was when it was read.
type File struct {
	Path     string
	Servers  []Server // in the file's order
	Indirect []string // entries whose command stands elsewhere, such as in a Zed extension

	doc      *syntax.Document
	project  string // the folder of the project that it belongs to, if any
	noTopKey bool   // its servers are the members of the root
}

// Load reads a file of any known client. Its errors begin with the path.
func Load(path string) (*File, error) {
	data, err := read(path)
	if err != nil {
		var inner *fs.PathError
		if errors.As(err, &inner) {
			err = inner.Err
		}
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return parse(path, data)
}

func parse(path string, data []byte) (*File, error) {
	f, err := parseWith(path, data, keepServers)
	if err == nil && f.noTopKey {
		return parseWith(path, data, func([]string) syntax.Keep { return syntax.KeepAll })
	}
	return f, err
}

func parseWith(path string, data []byte, filter syntax.Filter) (*File, error) {
	doc, err := syntax.Parse(path, data, filter)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if !doc.Root.Is(syntax.Map, syntax.Null) {
		return nil, fmt.Errorf("%s: this is no JSON object, TOML table or YAML map; name a client's configuration file", path)
	}
	return newFile(path, doc), nil
}

func newFile(path string, doc *syntax.Document) *File {
	known := knownClients()
	owner, project := clientOfPath(known, path)
	f := &File{Path: path, doc: doc, project: project}
	f.findServers(known, owner)
	return f
}

func readText(path string) (string, error) {
	data, err := read(path)
	if err != nil {
		return "", err
	}
	return syntax.Decode(data)
}

func read(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	switch {
	case err != nil:
		return nil, err
	case info.IsDir():
		return nil, errors.New("it is a folder; name a client's configuration file in it")
	case info.Size() > maxSize:
		return nil, errTooBig
	}
	data := bytes.NewBuffer(make([]byte, 0, info.Size()+bytes.MinRead))
	size, err := data.ReadFrom(io.LimitReader(file, maxSize+1)) // a pipe has no size
	if size > maxSize {
		return nil, errTooBig
	}
	return data.Bytes(), err
}
