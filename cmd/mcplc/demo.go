package main

import (
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/mcplc/mcplc/cmd/mcplc/internal/demo"
)

func init() { commands = append(commands, newDemoCommand) }

func newDemoCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Watch a gateway crash and its servers get reaped",
		Long: `Demo starts a real gateway with some badly behaved servers, kills it, and shows how they
are cleaned up: first by replaying the log, then by their keepers. It uses a temporary
state directory and leaves nothing behind.`,
		Example: "  mcplc demo\n  mcplc demo --html timeline.html",
		Args:    cobra.NoArgs,
	}
	page := cmd.Flags().String("html", "", "also write the demo's timeline to this `file`")
	part := cmd.Flags().String(demo.PlayFlag, "", "play one of the demo's processes")
	_ = cmd.Flags().MarkHidden(demo.PlayFlag) // fails only for a flag that does not exist
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *part != "" {
			return demo.Play(demo.Part(*part), cmd.Flag("dir").Value.String())
		}
		// SIGPIPE too, or `mcplc demo | head` would skip the clean-up.
		ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
		defer stop()
		return demo.Show{Out: cmd.OutOrStdout(), Page: *page, WritePage: writePage, PrintInstances: printInstances}.Run(ctx)
	}
	return cmd
}
