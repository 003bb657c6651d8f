package main

import (
	"cmp"
	"errors"
	"os"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/mcplc/mcplc/cmd/mcplc/internal/guard"
	"github.com/mcplc/mcplc/cmd/mcplc/internal/naming"
	"github.com/mcplc/mcplc/cmd/mcplc/internal/wrapper"
	"github.com/mcplc/mcplc/engine"
)

func init() { commands = append(commands, newGuardCommand) }

// guardCooldown is the longest pause before a restart, unless --max-cooldown gives another.
const guardCooldown = time.Minute

// guardCall is one call of guard. Its flags are some of run's.
type guardCall struct {
	runFlags
	name   string
	orExec bool
}

func newGuardCommand() *cobra.Command {
	var call guardCall
	cmd := &cobra.Command{
		Use:     "guard [flags] -- COMMAND [ARG...]",
		GroupID: groupServers,
		Short:   "Run a whole gateway or client so that no server outlives it",
		Long: `Guard runs a gateway or a client, the host, with no change to its code or config. The
host keeps its terminal, its streams, its signals and job control. When it ends, so
does everything that it started. But if you quit a host on a terminal, only its stdio
servers end, with their trees; what else it has detached stays, and is named.

Exit status: the host's, or guard dies of the same signal; 125 for mcplc's own
failure; 126 if the command cannot be run; 127 if it is not found.`,
		Example:               "  mcplc guard -- claude\n  mcplc guard --restart -- python gateway.py --port 8000",
		DisableFlagsInUseLine: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 || args[0] == "" {
				return wrongCall(errors.New("no command to guard; give one after --, as in 'mcplc guard -- python gateway.py'"))
			}
			if err := call.validate(); err != nil {
				return err
			}
			return exitAs(call.run(cmd, args))
		},
	}
	flags := cmd.Flags()
	flags.SetInterspersed(false) // what follows the command is the host's
	call.addTo(pflag.NewFlagSet("run", pflag.ContinueOnError))
	flags.StringVar(&call.name, "name", "", "the host's `name` in the log (default: taken from the command)")
	flags.BoolVar(&call.restart, "restart", false, "start the host again after a crash, once its leftovers are gone")
	flags.DurationVar(&call.maxCooldown, "max-cooldown", guardCooldown, "longest pause before a restart")
	flags.BoolVar(&call.orExec, "or-exec", false, "if mcplc itself fails, as on a full disk, warn and run the host all the same")
	flags.Var(&call.maxMemory, "max-memory", "end a host whose processes use more than this `size`, such as 2GiB (default no limit)")
	for _, name := range []string{"scope", "grace", "spare", "no-default-spare", "no-cgroup"} {
		flags.AddFlag(call.own.Lookup(name))
	}
	return cmd
}

func (c *guardCall) run(cmd *cobra.Command, command []string) (status int, err error) {
	if wrapper.IsInit() {
		return wrapper.Init()
	}
	wrapper.TuneRuntime()
	notices := wrapper.NewNotices(os.Stderr)
	words := wrapper.AsClientsRun(command)
	config := guard.Config{
		Options: engine.Options{
			Dir: cmd.Flag("dir").Value.String(), Grace: c.grace, NoCgroup: c.noCgroup, Logger: newLogger(notices),
			Cooldown: engine.CooldownPolicy{Max: cmp.Or(c.maxCooldown, guardCooldown)}, Recovery: engine.RecoverInBackground,
			ServeUnrecorded: c.orExec,
		},
		Spec: engine.Spec{
			Name: cmp.Or(c.name, naming.Server(command)), Scope: c.scope, Command: words[0], Args: words[1:],
			Spare: c.spare, NoDefaultSpare: c.noDefaultSpare, MaxMemory: c.maxMemory.bytes,
		},
		Restart: c.restart,
		Warn:    func(message string) { warn(notices, message) },
	}
	exit, err := guard.Run(config)
	if c.orExec && errors.Is(err, guard.ErrNoEngine) {
		config.Warn(err.Error() + "; running " + config.Spec.Name + " unguarded")
		notices.Flush()
		return 0, wrapper.Exec(config.Spec)
	}
	notices.Flush()
	if err != nil {
		return 0, err
	}
	guard.DieOf(exit.Signal)
	return wrapper.ExitStatus(exit.Code, exit.Signal), nil
}
