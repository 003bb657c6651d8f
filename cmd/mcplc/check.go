package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/mcplc/mcplc/cmd/mcplc/internal/check"
	"github.com/mcplc/mcplc/internal/text"
)

func init() { commands = append(commands, newCheckCommand) }

// checkCall is one call of check.
type checkCall struct {
	check.Options
	servers, calls []string
	showStderr     bool
	asJSON         *bool
}

func newCheckCommand() *cobra.Command {
	var call checkCall
	cmd := &cobra.Command{
		Use:     "check [flags] FILE... | -- COMMAND [ARG...]",
		GroupID: groupClients,
		Short:   "Start and stop servers, and report what they would leak",
		Long: `Start each enabled stdio server of a client's file, or one command. Connect, list
its tools and stop it. Report its time to ready, processes and memory, what it took
to stop it, what it would have left running without mcplc, and whether it can be lazy.

Exit status: 0 if all is well, 1 for a finding, 2 for a wrong call.`,
		Example: `  mcplc check .mcp.json
  mcplc check --server files --stderr ~/.cursor/mcp.json
  mcplc check --call toggle-subscriber-updates -- npx -y @modelcontextprotocol/server-everything`,
		DisableFlagsInUseLine: true,
		RunE:                  call.run,
	}
	flags := cmd.Flags()
	flags.StringArrayVar(&call.servers, "server", nil, "check only the server of this `name` (repeatable)")
	flags.StringArrayVar(&call.calls, "call", nil, "call this tool before the stop, given as `TOOL[=JSON]` (repeatable)")
	flags.DurationVar(&call.Timeout, "timeout", time.Minute, "how long a server has for all its answers")
	flags.DurationVar(&call.Grace, "grace", 2*time.Second, "how long each step of the stop waits for the server to end")
	flags.StringArrayVar(&call.Spare, "spare", nil, "leave programs that match this `glob` running, as no leak (repeatable)")
	flags.BoolVar(&call.showStderr, "stderr", false, "show the servers' stderr as it comes")
	call.asJSON = jsonFlag(cmd)
	return cmd
}

func (c *checkCall) run(cmd *cobra.Command, args []string) error {
	if err := c.prepare(cmd); err != nil {
		return err
	}
	targets, failure := c.targets(cmd, args)
	if len(targets) == 0 {
		return cmp.Or(failure, error(errFinding))
	}
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	checker, err := check.Open(ctx, c.Options)
	if err != nil {
		return err
	}
	reports := []check.Report{}
	for i, target := range targets {
		checker.Progress = func(step string) {
			fmt.Fprintf(cmd.ErrOrStderr(), "[%d/%d] %s\n", i+1, len(targets), text.Plain(step))
		}
		var report check.Report
		report, err = checker.Check(ctx, target)
		if err != nil {
			break
		}
		reports = append(reports, report)
		if len(report.Findings) > 0 {
			failure = errFinding
		}
	}
	if ctx.Err() != nil {
		err = fmt.Errorf("interrupted after %d of %d servers", len(reports), len(targets))
	}
	err = cmp.Or(err, checker.Close())
	if *c.asJSON {
		return cmp.Or(printJSON(cmd.OutOrStdout(), reports), err, failure)
	}
	return cmp.Or(printReports(cmd.OutOrStdout(), reports), err, failure)
}

// prepare turns the flags into options.
func (c *checkCall) prepare(cmd *cobra.Command) error {
	if err := (&runFlags{grace: c.Grace, spare: c.Spare}).validate(); err != nil {
		return err
	}
	if c.Timeout <= 0 {
		return wrongCall(fmt.Errorf("--timeout is %s; give a time above zero, such as 30s", c.Timeout))
	}
	for _, arg := range c.calls {
		call, err := check.ParseCall(arg)
		if err != nil {
			return wrongCall(fmt.Errorf("--call %w", err))
		}
		c.Calls = append(c.Calls, call)
	}
	if c.showStderr {
		c.Stderr = cmd.ErrOrStderr()
	}
	c.Dir = cmd.Flag("dir").Value.String()
	return nil
}

// targets returns what the arguments name. With a failure, it is what could be read.
func (c *checkCall) targets(cmd *cobra.Command, args []string) (targets []check.Target, failure error) {
	switch dash := cmd.ArgsLenAtDash(); {
	case len(args) == 0 || args[0] == "":
		return nil, wrongCall(errors.New("nothing to check; give a client's file ('mcplc servers' finds them), or a command after --"))
	case dash > 0 || dash == 0 && len(c.servers) > 0:
		return nil, wrongCall(errors.New("a command after -- goes with neither a file nor --server; give one or the other"))
	case dash == 0:
		return []check.Target{check.Command(args)}, nil
	}
	_, notProgram := exec.LookPath(args[0])
	if _, notFile := os.Stat(args[0]); notFile != nil && notProgram == nil {
		return nil, wrongCall(fmt.Errorf("%s is a program, not a client's file; use: mcplc check -- %s", args[0], text.Command(args...)))
	}
	files, failure := loadClientFiles(cmd, args)
	if len(files) == 0 && notProgram == nil { // on some file systems every file is executable
		return nil, fmt.Errorf("if %s is a server, use: mcplc check -- %s", args[0], text.Command(args...))
	}
	targets, err := check.Entries(files, c.servers)
	if err != nil && failure == nil { // or the name may be in a file that could not be read
		return nil, wrongCall(err)
	}
	return targets, failure
}

func printReports(w io.Writer, reports []check.Report) error {
	if len(reports) == 0 {
		return nil
	}
	var rows [][]string
	for _, r := range reports {
		rows = append(rows, reportRow(r))
	}
	err := printTable(w, []string{"NAME", "READY", "PROTOCOL", "TOOLS", "PROCESSES", "MEMORY", "STOPPED BY", "WOULD LEAK", "RESULT"}, rows)
	for _, r := range reports {
		if len(r.Findings)+len(r.Spared) > 0 || r.Lazy != nil {
			fmt.Fprintf(w, "\n%s\n", text.Plain(r.Name))
		}
		for _, finding := range r.Findings {
			fmt.Fprintf(w, "  %s: %s\n", finding.Kind, text.Plain(finding.Message))
		}
		if len(r.Spared) > 0 {
			fmt.Fprintf(w, "  spared, and still running: %s\n", text.Plain(check.List(r.Spared)))
		}
		if lazy := r.Lazy; lazy != nil && lazy.Possible {
			fmt.Fprintf(w, "  can be lazy: a session that does not call it saves %s and a start of %s\n", humanize.IBytes(lazy.Memory), text.Duration(lazy.Start))
		} else if lazy != nil {
			fmt.Fprintf(w, "  cannot be lazy: %s\n", lazy.Reason)
		}
		if r.Stderr != "" {
			lines := strings.Split(strings.TrimSpace(r.Stderr), "\n")
			for _, line := range lines[max(0, len(lines)-20):] {
				fmt.Fprintf(w, "  | %s\n", text.Plain(strings.ReplaceAll(strings.TrimRight(line, "\r"), "\t", "    ")))
			}
		}
	}
	return err
}

func reportRow(r check.Report) []string {
	known := func(is bool, cell string) string {
		if !is {
			return "-"
		}
		return cell
	}
	result := "ok"
	if r.Skipped != "" {
		result = "skipped: " + r.Skipped
	} else if len(r.Findings) > 0 {
		result = "FAILED"
	}
	return []string{
		r.Name,
		known(r.Ready > 0, text.Duration(r.Ready)),
		cmp.Or(r.Protocol, "-"),
		known(r.Protocol != "", strconv.Itoa(len(r.Tools))),
		known(r.Processes > 0, strconv.Itoa(r.Processes)),
		known(r.Memory > 0, humanize.IBytes(r.Memory)),
		cmp.Or(string(r.Rung), "-"),
		known(r.Instance != "", strconv.Itoa(len(r.Leaked)+len(r.LeakedContainers))),
		result,
	}
}
