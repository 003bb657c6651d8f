package gosdk

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
)

var errTooLong = errors.New("it wrote a line longer than MaxMessage")

// pump reads the server's output to its end, also after Close.
func (c *conn) pump() {
	defer close(c.ended)
	stdout := c.config.Server.Stdout()
	defer stdout.Close()

	lines := bufio.NewReaderSize(stdout, 32<<10)
	for {
		line, err := readLine(lines, c.config.MaxMessage)
		c.route(line)
		switch {
		case errors.Is(err, errTooLong):
			go c.fail(fmt.Errorf("%w (%d bytes)", err, c.config.MaxMessage))
			_, _ = io.Copy(io.Discard, lines) // it is failing already
			c.cause = c.exitError()
			return
		case err != nil:
			c.cause = c.explain(0, errStdoutClosed)
			return
		}
	}
}

// readLine returns the next line in memory of its own, so that one large message
// leaves no large buffer behind. The last line comes with the reader's error.
func readLine(r *bufio.Reader, limit int) ([]byte, error) {
	var line []byte
	for {
		part, err := r.ReadSlice('\n')
		if len(line)+len(part) > limit {
			return nil, errTooLong
		}
		line = append(line, part...)
		if !errors.Is(err, bufio.ErrBufferFull) {
			return line, err
		}
	}
}

// route passes on the messages of one line.
func (c *conn) route(line []byte) {
	line = trim(line)
	if len(line) == 0 {
		return
	}
	messages := decode(line)
	if len(messages) == 0 && c.config.Stray != nil && !isAnonymousError(line) {
		c.config.Stray(string(line))
	}
	for _, msg := range messages {
		c.deliver(msg)
	}
}

func trim(line []byte) []byte { return bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\uFEFF"))) }

// decode returns the messages in a line. Revision 2025-03-26 allows a batch of them.
func decode(line []byte) []jsonrpc.Message {
	var batch []json.RawMessage
	switch line[0] {
	case '{':
		batch = append(batch, line)
	case '[':
		_ = json.Unmarshal(line, &batch) // stays empty for a line such as "[INFO] started"
	}
	var messages []jsonrpc.Message
	for _, raw := range batch {
		if msg, err := jsonrpc.DecodeMessage(raw); err == nil {
			messages = append(messages, msg)
		}
	}
	return messages
}

// isAnonymousError reports whether the line is an error with a null id. That is
// valid JSON-RPC, but answers no call, and the SDK has no type for it.
func isAnonymousError(line []byte) bool {
	var msg struct {
		Version string         `json:"jsonrpc"`
		Error   *jsonrpc.Error `json:"error"`
	}
	return json.Unmarshal(line, &msg) == nil && msg.Version == "2.0" && msg.Error != nil
}
