package text

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/ptr"
)

func TestWords(t *testing.T) {
	for _, c := range []struct {
		code        *int
		signal      events.Signal
		short, long string
	}{
		{ptr.To(0), "", "status 0", "exited with status 0"},
		{nil, events.SIGKILL, "SIGKILL", "was killed by SIGKILL"},
		{ptr.To(137), events.SIGKILL, "SIGKILL", "was killed by SIGKILL"},
		{nil, "", "status unknown", "ended with a status that nobody saw"},
	} {
		assert.Equal(t, c.short, ShortExit(c.code, c.signal))
		assert.Equal(t, c.long, DescribeExit(c.code, c.signal))
	}
}
