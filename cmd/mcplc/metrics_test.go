package main

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"net/url"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/logtest"
)

func TestListenAddress(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		"9464": "127.0.0.1:9464", ":9464": "127.0.0.1:9464", "0.0.0.0:9464": "0.0.0.0:9464", "[::1]:9464": "[::1]:9464",
		"": "", "localhost": "", "localhost:": "", "70000": "", "::1": "", "http://localhost:9464": "",
	} {
		got, err := listenAddress(text)
		assert.Equal(t, want, got, text)
		assert.Equal(t, want == "", err != nil, text)
	}
}

func TestMetricsAreServedOnLoopback(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "state")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	serve := func(address string, stderr io.Writer) error {
		root := newRootCommand()
		root.SetArgs([]string{"metrics", "--dir", dir, "--listen", address})
		root.SetErr(stderr)
		return root.ExecuteContext(ctx)
	}
	said, stderr := io.Pipe()
	ended := make(chan error, 1)
	go func() { ended <- serve(":0", stderr); stderr.Close() }()
	line, err := bufio.NewReader(said).ReadString('\n')
	require.NoError(t, err)
	address, err := url.Parse(strings.TrimSpace(strings.TrimPrefix(line, "mcplc: serving ")))
	require.NoError(t, err)
	require.Equal(t, "127.0.0.1", address.Hostname())
	get := func() string {
		response, err := http.Get(address.String())
		require.NoError(t, err)
		defer response.Body.Close()
		require.Equal(t, http.StatusOK, response.StatusCode)
		body, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		return string(body)
	}

	assert.NotContains(t, get(), "server=", "the directory does not exist yet")
	logtest.Write(t, dir, events.Event{Kind: events.SpawnRequested, Run: "run", Instance: "instance", Server: "files"})
	assert.Contains(t, get(), `mcplc_starts_total{scope="",server="files"} 1`)
	assert.ErrorContains(t, serve(address.Host, io.Discard), "give --listen another address")
	cancel()
	assert.NoError(t, <-ended)
}
