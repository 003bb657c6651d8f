package main

import (
	"context"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/internal/test/fixture"
)

func TestMain(m *testing.M) {
	fixture.Main()
	m.Run()
}

func TestEachTenantHasItsOwnServer(t *testing.T) {
	t.Setenv("MCPLC_DIR", filepath.Join(t.TempDir(), "state"))
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	command, args := fixture.Command(fixture.Polite)
	ctx, stop := context.WithCancel(t.Context())
	served := make(chan error)
	go func() { served <- serve(ctx, listener, append([]string{command}, args...)) }()
	defer func() {
		stop()
		assert.NoError(t, <-served)
	}()

	post := func(path, body string, status int) string {
		response, err := http.Post("http://"+listener.Addr().String()+path, "application/json", strings.NewReader(body))
		require.NoError(t, err)
		defer response.Body.Close()
		answer, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		assert.Equal(t, status, response.StatusCode, "%s", answer)
		return string(answer)
	}
	assert.JSONEq(t, `[{"type":"text","text":"hello"}]`, post("/ann/echo", `{"text":"hello"}`, http.StatusOK))
	ann := post("/ann/pid", `{}`, http.StatusOK)
	assert.Equal(t, ann, post("/ann/pid", `{}`, http.StatusOK))
	assert.NotEqual(t, ann, post("/bob/pid", `{}`, http.StatusOK))
	post("/ann/echo", `hello`, http.StatusBadRequest)
	assert.Contains(t, post("/ann/crash", `{"status":3}`, http.StatusBadGateway), "status 3")
}
