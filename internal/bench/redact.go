//go:build linux

package main

import (
	"fmt"
	"os"
	"time"

	"github.com/mcplc/mcplc/internal/redact"
)

func redactArguments() {
	redacting := func(n int, flag, format string) trial {
		args := []string{"docker", "run"}
		for i := range n {
			args = append(args, flag, fmt.Sprintf(format, i))
		}
		return func() time.Duration { return timed(func() { redact.New(os.Environ(), args).Args(args) }) }
	}
	compare("redacting 4,000 `-v a:b` arguments; 400", 21, target{atMost: 12}, redacting(4000, "-v", "a%04d:b"), redacting(400, "-v", "a%04d:b"))
	compare("the same with a secret in each", 21, target{atMost: 12}, redacting(4000, "-e", "TOKEN=secret%04d"), redacting(400, "-e", "TOKEN=secret%04d"))
}
