//go:build unix

package main

import (
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/mcplc/mcplc/events"
)

func init() {
	hostOrders["reload on SIGHUP"] = func() {
		caught := make(chan os.Signal, 1)
		signal.Notify(caught, syscall.SIGHUP)
		go func() {
			<-caught
			fmt.Println("reloaded")
		}()
	}
}

func TestACrashLongAfterAReloadIsRestarted(t *testing.T) {
	t.Parallel()
	if signal.Ignored(syscall.SIGHUP) {
		t.Skip("guard would inherit that SIGHUP is ignored")
	}
	s := newRunSite(t)
	g := s.guard([]string{"--restart"})
	g.order("reload on SIGHUP")
	g.signal(syscall.SIGHUP)
	g.expect("reloaded")
	time.Sleep(5 * time.Second) // until then, an exit is taken for the host's answer

	g.send("exit 1\n")
	s.await(1, events.Reaped)
	if assert.Empty(t, s.events(events.StopRequested), "nobody asked for this end") {
		g.expect("up").hangUp().exits(0)
	}
}
