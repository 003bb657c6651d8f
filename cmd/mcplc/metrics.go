package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/mcplc/mcplc/engine/metrics"
)

func init() { commands = append(commands, newMetricsCommand) }

func newMetricsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "metrics",
		GroupID: groupHistory,
		Short:   "Print or serve metrics for Prometheus",
		Long: `Metrics prints each server's starts, failures, stops, orphans, forced kills and time to
ready, with its present states and memory, in the text format of Prometheus. It keeps the
counters in the state directory, so that they do not fall when the log drops old events.`,
		Example: "  mcplc metrics\n  mcplc metrics --listen 9464\n  mcplc metrics --listen 0.0.0.0:9464",
		Args:    cobra.NoArgs,
	}
	listen := cmd.Flags().String("listen", "", "serve /metrics at this `address`: a port on loopback, or HOST:PORT")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		serving := cmd.Flag("listen").Changed
		dir, err := historyPath(cmd, serving)
		if err != nil {
			return err
		}
		handler := &metrics.Handler{Dir: dir}
		if !serving {
			return handler.WriteText(cmd.Context(), cmd.OutOrStdout())
		}
		address, err := listenAddress(*listen)
		if err != nil {
			return wrongCall(err)
		}
		return serveMetrics(cmd, address, handler)
	}
	return cmd
}

// listenAddress takes a missing host for loopback, where net.Listen takes it for every address.
func listenAddress(text string) (string, error) {
	host, port := "", text
	if strings.Contains(text, ":") {
		host, port, _ = net.SplitHostPort(text) // the port is empty then
	}
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return "", fmt.Errorf("--listen: %q is not an address; give a port such as 9464, or HOST:PORT", text)
	}
	return net.JoinHostPort(cmp.Or(host, "127.0.0.1"), port), nil
}

// serveMetrics serves until a signal comes.
func serveMetrics(cmd *cobra.Command, address string, handler http.Handler) error {
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return fmt.Errorf("%w; give --listen another address", err)
	}
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", handler)
	mux.Handle("GET /{$}", http.RedirectHandler("/metrics", http.StatusFound))
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 5 * time.Minute}
	context.AfterFunc(ctx, func() { server.Close() })
	warn(cmd.ErrOrStderr(), "serving http://"+listener.Addr().String()+"/metrics")
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
