package main

import (
	"cmp"
	"errors"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/mcplc/mcplc/cmd/mcplc/internal/naming"
	"github.com/mcplc/mcplc/cmd/mcplc/internal/wrapper"
	"github.com/mcplc/mcplc/engine"
)

func init() { commands = append(commands, newRunCommand) }

// runCall is one call of run.
type runCall struct {
	runFlags
	name   string
	orExec bool
}

func newRunCommand() *cobra.Command {
	var call runCall
	cmd := &cobra.Command{
		Use:     "run [flags] -- COMMAND [ARG...]",
		GroupID: groupServers,
		Short:   "Run a server so that nothing of it outlives its client",
		Long: `Run stands in for a stdio MCP server. Its stdin, stdout, stderr, environment,
directory and exit status are the server's. When the client closes stdin, sends a
signal or dies, the server ends with everything that it started.

Exit status: the server's (128+n for signal n), or 0 if mcplc ended it after the
client hung up; 75 for --max or a long cooldown; 125 for mcplc's own failure; 126
if the command cannot be run; 127 if it is not found.`,
		Example: `  mcplc run -- npx -y @modelcontextprotocol/server-everything
  mcplc run --auto -- uvx mcp-server-git
  mcplc run --auto --watch src -- node src/server.js
  mcplc run --name notes --restart --idle 10m -- uvx notes-server --port 0`,
		DisableFlagsInUseLine: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 || args[0] == "" {
				return wrapper.Refuse(wrongCall(errors.New("no command to run; give one after --, as in 'mcplc run -- npx -y some-server'")))
			}
			if err := call.validate(); err != nil {
				return wrapper.Refuse(err)
			}
			return exitAs(call.run(cmd, args))
		},
	}
	flags := cmd.Flags()
	flags.SetInterspersed(false) // what follows the command is the server's
	flags.StringVar(&call.name, "name", "", "the server's `name` in the log (default: taken from the command)")
	flags.BoolVar(&call.orExec, "or-exec", false, "if mcplc itself fails, warn and run the server unprotected")
	call.addTo(flags)
	return cmd
}

func (c *runCall) run(cmd *cobra.Command, command []string) (status int, err error) {
	if wrapper.IsInit() {
		return wrapper.Init()
	}
	var watcher *wrapper.Watcher
	if len(c.watch) > 0 {
		watcher, err = wrapper.NewWatcher(c.watch)
		if err != nil {
			return 0, wrapper.Refuse(wrongCall(err))
		}
	}
	notices := wrapper.NewNotices(os.Stderr)
	defer notices.Flush()
	if len(c.without) > 0 && !c.auto {
		warn(notices, "--without turns off rules of --auto, which is not given")
	}
	return wrapper.Run(cmd.Context(), wrapper.Config{
		Options: engine.Options{
			Dir:      cmd.Flag("dir").Value.String(),
			Grace:    c.grace,
			NoKeeper: c.noKeeper,
			NoCgroup: c.noCgroup,
			Logger:   newLogger(notices),
			Cooldown: engine.CooldownPolicy{Max: cmp.Or(c.maxCooldown, wrapper.MaxCooldown)},
		},
		Spec:    c.spec(command),
		Conn:    c.connOptions(),
		Watcher: watcher,
		OrExec:  c.orExec,
		Notices: notices,
		Warn:    func(message string) { warn(notices, message) },
	})
}

func (c *runCall) spec(command []string) engine.Spec {
	var patience time.Duration
	if !c.own.Changed("grace") {
		patience = wrapper.LeaderPatience
	}
	words := wrapper.AsClientsRun(command)
	return engine.Spec{
		Name:             cmp.Or(c.name, naming.Server(command)),
		Scope:            c.scope,
		Command:          words[0],
		Args:             words[1:],
		Stderr:           os.Stderr,
		Grace:            c.grace,
		Patience:         patience,
		Spare:            c.spare,
		NoDefaultSpare:   c.noDefaultSpare,
		NoContainerLabel: c.noContainerLabel,
		NoStderrLog:      c.noStderrLog,
		NoCallLog:        c.noCallLog,
		ReadyTimeout:     c.readyTimeout,
		IdleTimeout:      c.idle,
		HangTimeout:      c.hangTimeout,
		MaxMemory:        c.maxMemory.bytes,
		Max:              c.max,
	}
}
