package metrics_test

import (
	"net/http"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/engine/metrics"
)

func ExampleHandler() {
	mux, options := http.NewServeMux(), engine.Options{}
	mux.Handle("GET /metrics", &metrics.Handler{Dir: options.Dir})
}
