package view

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAFrameIsCutToTheScreen(t *testing.T) {
	assert.Equal(t, "\x1b[Hééé\x1b[K\n\x1b[J", screen("éééééé\n", 4, 9))
	assert.Equal(t, "\x1b[Ha\x1b[K\nAnd 3 more lines.\x1b[K\n\x1b[J", screen("a\nb\nc\nd\n", 80, 3))
}
