package text

import (
	"bytes"
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestJSONEscapesWhatActsAndKeepsTheValue(t *testing.T) {
	const name = "é\x1b[2J\x7f\u009b2J\u202eend"
	var out bytes.Buffer
	require.NoError(t, json.NewEncoder(JSON(&out)).Encode(name))
	assert.Equal(t, `"é\u001b[2J\u007f\u009b2J\u202eend"`+"\n", out.String())

	var back string
	require.NoError(t, json.Unmarshal(out.Bytes(), &back))
	assert.Equal(t, name, back)
}
