package main

import (
	"fmt"
	"io"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/mcplc/mcplc/cmd/mcplc/internal/clients"
	"github.com/mcplc/mcplc/internal/text"
)

func init() { commands = append(commands, newServersCommand) }

// listedServer is one element of what servers --json prints.
type listedServer struct {
	Name      string            `json:"name"`
	Transport clients.Transport `json:"transport"`
	Enabled   bool              `json:"enabled"`
	Wrapped   bool              `json:"wrapped"`
	Command   string            `json:"command"`
	Args      []string          `json:"args"`
	Project   string            `json:"project,omitempty"`
	File      string            `json:"file,omitempty"`   // unless the call named just one
	Client    string            `json:"client,omitempty"` // likewise
	Mcplc     string            `json:"mcplc,omitempty"`
	Flags     []string          `json:"flags,omitempty"`
}

func newServersCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "servers [FILE...]",
		GroupID: groupClients,
		Short:   "List the servers in MCP clients' files",
		Long: `List the servers in MCP clients' files, and whether they are wrapped. With no
file, look for the files of the installed clients and of the current directory.`,
		Example: `  mcplc servers
  mcplc servers --json .mcp.json`,
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, paths []string) error {
		files, failure := loadClientFiles(cmd, paths)
		listed := []listedServer{}
		for _, file := range files {
			for _, s := range file.Servers {
				if s.Problem != nil {
					warn(cmd.ErrOrStderr(), fmt.Sprintf("%s: %s: %v", file.Path, s.Label(), s.Problem))
					failure = errFinding
					continue
				}
				if s.NoWrap != nil && s.Transport == clients.Stdio && !s.Wrapped {
					warn(cmd.ErrOrStderr(), fmt.Sprintf("%s: %s is not wrapped: %v", file.Path, s.Label(), s.NoWrap))
				}
				mcplc, flags := s.Wrapper()
				entry := listedServer{s.Name, s.Transport, s.Enabled, s.Wrapped, s.Command, s.Args, s.Project, file.Path, s.Client(), mcplc, flags}
				if len(paths) == 1 {
					entry.File, entry.Client = "", ""
				}
				listed = append(listed, entry)
			}
		}
		var err error
		switch {
		case !*asJSON:
			err = printServerTables(cmd.OutOrStdout(), files)
		case failure == nil || len(files) > 0:
			err = printJSON(cmd.OutOrStdout(), listed)
		}
		if err != nil {
			return err
		}
		return failure
	}
	return cmd
}

// loadClientFiles returns the files that have servers, among those named or else those
// installed. One that cannot be read is reported and does not hold up the others.
func loadClientFiles(cmd *cobra.Command, paths []string) (files []*clients.File, failure error) {
	named := len(paths) > 0
	if !named {
		paths = clients.Installed()
	}
	files, failure = loadFiles(cmd, paths)
	return withServers(cmd, files, named, failure), failure
}

// loadFiles reports each file that it cannot read, and then fails.
func loadFiles(cmd *cobra.Command, paths []string) (files []*clients.File, failure error) {
	debug.SetGCPercent(25) // a large file is held a few times over, and by default garbage would double that
	for _, path := range clients.Distinct(paths) {
		if file, err := clients.Load(path); err != nil {
			warn(cmd.ErrOrStderr(), err.Error())
			failure = errFinding
		} else {
			files = append(files, file)
		}
	}
	return files, failure
}

// withServers drops the files that have no servers. It says so of a file that the user
// named, or if no file is left and no failure explains that.
func withServers(cmd *cobra.Command, files []*clients.File, named bool, failure error) (kept []*clients.File) {
	for _, file := range files {
		if len(file.Servers) > 0 {
			kept = append(kept, file)
		} else if named {
			warn(cmd.ErrOrStderr(), file.Path+": no MCP servers in this file")
		}
	}
	if !named && len(kept) == 0 && failure == nil {
		warn(cmd.ErrOrStderr(), "found no client's file with MCP servers; name one: "+cmd.CommandPath()+" FILE")
	}
	return kept
}

func printServerTables(w io.Writer, files []*clients.File) error {
	yesNo := map[bool]string{true: "yes", false: "no"}
	for i, file := range files {
		var rows [][]string
		for _, s := range file.Servers {
			wrapped, command := yesNo[s.Wrapped], text.Command(append([]string{s.Command}, s.Args...)...)
			if s.Transport == clients.Remote {
				wrapped, command = "-", "-"
			}
			if s.Problem == nil {
				rows = append(rows, []string{s.Label(), string(s.Transport), yesNo[s.Enabled], wrapped, command})
			}
		}
		if i > 0 {
			fmt.Fprintln(w)
		}
		fmt.Fprintln(w, text.Plain(file.Path))
		if err := printTable(w, []string{"NAME", "TRANSPORT", "ENABLED", "WRAPPED", "COMMAND"}, rows); err != nil {
			return err
		}
	}
	return nil
}
