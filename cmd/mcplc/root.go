package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mcplc/mcplc/internal/statedir"
	"github.com/mcplc/mcplc/internal/text"
	"github.com/mcplc/mcplc/internal/version"
)

// commands holds each command's constructor; its own file adds it.
var commands []func() *cobra.Command

// The groups in which help lists the commands.
const (
	groupDaily   = "daily"
	groupServers = "servers"
	groupHistory = "history"
	groupClients = "clients"
)

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "mcplc",
		Short:         "Start stdio MCP servers and make sure they end",
		Long:          "Start stdio MCP servers when they are needed, and make sure they end.\nTo begin, run 'mcplc wrap --auto' and restart your client.",
		Version:       version.String(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.PersistentFlags().Var(&dirFlag{}, "dir", "state `directory` (default $MCPLC_DIR, else ~/.local/state/mcplc)")
	_ = root.MarkPersistentFlagDirname("dir") // fails only for a flag that does not exist
	root.AddGroup(
		&cobra.Group{ID: groupDaily, Title: "Every day:"},
		&cobra.Group{ID: groupServers, Title: "Run and end servers:"},
		&cobra.Group{ID: groupHistory, Title: "Look closer:"},
		&cobra.Group{ID: groupClients, Title: "Set up clients:"},
	)
	for _, newCommand := range commands {
		root.AddCommand(newCommand())
	}
	root.InitDefaultCompletionCmd()
	if completion, _, err := root.Find([]string{"completion"}); err == nil {
		// Left alone it prints its help and succeeds, into a file that a shell then reads.
		completion.RunE = func(*cobra.Command, []string) error {
			return wrongCall(errors.New("completions for which shell? give bash, zsh, fish or powershell"))
		}
	}
	root.InitDefaultHelpCmd()
	if help, _, err := root.Find([]string{"help"}); err == nil {
		// Left alone it succeeds for a command that does not exist.
		help.Args = func(_ *cobra.Command, topic []string) error {
			_, _, err := root.Find(topic)
			return err
		}
	}
	markFailures(root)
	return root
}

// execute runs the command line, and words cobra's complaint about an unknown command,
// which has no type of its own and is made to stand on several lines.
func execute(root *cobra.Command) error {
	err := root.Execute()
	if err == nil {
		return nil
	}
	var word, path string
	n, _ := fmt.Sscanf(err.Error(), "unknown command %q for %q", &word, &path)
	if n < 2 {
		return err
	}
	parent, _, _ := root.Find(strings.Fields(path)[1:]) // cobra has just found it
	if !parent.HasSubCommands() {
		return wrongCall(fmt.Errorf("'%s' takes no argument, but got %q; see '%[1]s --help'", path, word))
	}
	var names []string
	for _, sub := range parent.Commands() {
		if !sub.Hidden {
			names = append(names, sub.Name())
		}
	}
	hint := text.Suggest(word, names)
	if hint == "" {
		hint = "'" + path + " --help' lists the commands"
	}
	return wrongCall(fmt.Errorf("unknown command %q; %s", word, hint))
}

// dirFlag is --dir. It stands for the last one given, and keeps all for the commands that take several.
type dirFlag []string

func (f *dirFlag) Set(dir string) error {
	*f = append(*f, dir)
	return nil
}

func (f *dirFlag) String() string {
	if len(*f) == 0 {
		return ""
	}
	return (*f)[len(*f)-1]
}

func (*dirFlag) Type() string { return "string" }

// stateDir returns the state directory that the command is to use.
func stateDir(cmd *cobra.Command) (string, error) {
	return statedir.Resolve(cmd.Flag("dir").Value.String())
}
