package gosdk

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestNotesKeepTheLatestAndDoNotGrow(t *testing.T) {
	var n notes
	const all = 10*maxNotes + 7
	for i := range all {
		n.put(key{scope: strconv.Itoa(i)}, note{legacy: true})
	}
	assert.LessOrEqual(t, len(n.newer)+len(n.older), 2*maxNotes)
	assert.True(t, n.get(key{scope: strconv.Itoa(all - maxNotes)}).legacy)
	assert.True(t, n.dropped)
}
