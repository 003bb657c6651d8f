package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/mcplc/mcplc/cmd/mcplc/internal/view"
	"github.com/mcplc/mcplc/engine"
)

func init() { commands = append(commands, newStopCommand) }

func newStopCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "stop NAME|ID | --scope S | --all",
		GroupID: groupServers,
		Short:   "Stop servers, whichever process runs them",
		Long: `Stop ends a server's whole tree, with SIGTERM and after its grace SIGKILL. The stop is
recorded as asked for, so it causes no cooldown and no restart. Stopping a whole scope
also lifts its cooldowns. An id may be a unique prefix of at least four characters.`,
		Example: "  mcplc stop playwright\n  mcplc stop playwright --all   # every client's copy\n  mcplc stop --scope work --drain 10s --reason 'signed out'",
	}
	var order stopOrder
	order.addTo(cmd, 0)
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		report := reapReport{out: cmd.OutOrStdout(), asJSON: *asJSON, nothing: "Nothing to stop."}
		return order.withChosen(cmd, args, func(status engine.Status, chosen view.Chosen) error {
			wholeScope := len(args) == 0 && order.Scope != nil
			cooling := wholeScope && slices.ContainsFunc(status.Cooldowns, func(c engine.CooldownStatus) bool { return c.Scope == *order.Scope })
			if len(chosen) == 0 && !cooling {
				return report.print(nil, nil)
			}
			dir, err := historyPath(cmd, false)
			if err != nil {
				return err
			}
			return withEngine(cmd, func(ctx context.Context, eng *engine.Engine) error {
				err := report.print(order.stop(ctx, eng, dir, chosen))
				if !wholeScope || errors.Is(err, engine.ErrLog) {
					return err
				}
				lifted, liftErr := eng.ClearCooldowns(context.WithoutCancel(ctx), engine.Filter{Scope: order.Scope})
				if !*asJSON {
					printLifted(cmd.OutOrStdout(), lifted)
				}
				return errors.Join(err, liftErr)
			})
		})
	}
	return cmd
}

// stopOrder is the arguments that stop and restart share.
type stopOrder struct {
	view.Choice
	scope   string
	request engine.StopRequest
	// noShared leaves out the back ends of servers that have ended.
	noShared bool
}

func (o *stopOrder) addTo(cmd *cobra.Command, drain time.Duration) {
	cmd.Args, cmd.ValidArgsFunction = cobra.MaximumNArgs(1), completeServers(view.Names)
	cmd.Flags().StringVar(&o.scope, "scope", "", "only servers of the scope with this `name`")
	cmd.Flags().BoolVar(&o.All, "all", false, "every copy of NAME, or with no NAME every server")
	cmd.Flags().DurationVar(&o.request.Drain, "drain", drain, "first let the calls in flight finish, for up to this long")
	cmd.Flags().StringVar(&o.request.Reason, "reason", "", "a few `words` for the log and the server's owner")
}

// withChosen acts on the instances that the arguments mean, which may be none.
func (o *stopOrder) withChosen(cmd *cobra.Command, args []string, act func(engine.Status, view.Chosen) error) error {
	o.Scope = ifGiven(cmd, "scope", o.scope)
	if len(args) > 0 {
		o.Word = args[0]
	}
	if o.Word == "" && (len(args) > 0 || o.Scope == nil && !o.All) {
		return wrongCall(fmt.Errorf("%s what? give a name or an id from 'mcplc ps', --scope or --all", cmd.Name()))
	}
	if err := checkLimit("drain", o.request.Drain, 0); err != nil {
		return err
	}
	return withStatus(cmd, func(status engine.Status) error {
		if o.noShared {
			status.Shared = nil
		}
		chosen, err := o.From(status)
		if errors.Is(err, view.ErrAmbiguous) {
			return wrongCall(errors.Join(printInstances(cmd.ErrOrStderr(), chosen), err))
		} else if err != nil {
			return err
		}
		return act(status, chosen)
	})
}

// stop ends the chosen servers. An id leads only to the instance right after it, and a server may
// have woken and slept any number of times since the choice, so that is made again afterwards.
func (o *stopOrder) stop(ctx context.Context, eng *engine.Engine, dir string, chosen view.Chosen) (all []engine.Reaping, _ error) {
	for left := chosen; ; {
		stopped, err := eng.StopInstancesWith(ctx, o.request, left.IDs()...)
		all = append(all, stopped...)
		if err != nil {
			return all, err
		}
		status, _ := engine.Inspect(ctx, dir) // what is readable will do
		now, unclear := o.From(status)        // the name may be gone, or be left to other copies
		left = slices.DeleteFunc(now, func(in engine.InstanceStatus) bool { return !mayFollow(in, chosen) })
		if unclear != nil || len(left) == 0 {
			return all, nil //nolint:nilerr // nothing that was meant is left
		}
		chosen = slices.Concat(chosen, left)
	}
}

// mayFollow reports whether an instance is not among the chosen, but may have taken the place of one.
func mayFollow(in engine.InstanceStatus, chosen view.Chosen) bool {
	return in.Previous != "" && !slices.Contains(chosen.IDs(), in.ID) && slices.ContainsFunc(chosen, func(old engine.InstanceStatus) bool {
		return old.Run == in.Run && old.Scope == in.Scope && old.Server == in.Server
	})
}
