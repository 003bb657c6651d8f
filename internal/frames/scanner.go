package frames

import (
	"bytes"

	"github.com/mcplc/mcplc/internal/text"
)

// Scanner finds the JSON-RPC messages in a stream that arrives in any chunking.
// It parses the members of a message, of its params, result or error, and of a result's
// task, server info and first block of content. It only counts brackets in all else. A message
// is reported at its closing brace; a line is ignored from the point where it stops being JSON. The zero value is
// ready to use.
type Scanner struct {
	state   state
	level   level
	batch   bool   // the line is an array of messages
	depth   int    // brackets open in a value that is being skipped
	escaped bool   // the last chunk ended in a string, on a backslash that escapes
	inKey   bool   // the current string is a key
	member  member // whose value is being read
	token   []byte // the start of the current key, or of a value that matters
	message message
	// at is where in the line the current step begins, and before how long its earlier chunks were.
	at, before int64
	// text is the token of the first text in a result, in case that turns out to be an error.
	text          []byte
	serverVersion string

	framed bool   // the line has had a message
	head   []byte // the start of a line that has had none
	stray  string // that of the first line to end so
}

// state is what the scanner expects next.
type state uint8

const (
	atLineStart state = iota
	atKey
	atColon
	atValue
	atComma
	inString
	inScalar
	inSkipped
	atLineEnd // nothing more on this line matters
)

// level is the container whose members are being read.
type level uint8

const (
	inBatch level = iota
	inMessage
	inParams
	inReply // a result or an error
	inTask  // within a result, as are those below
	inContent
	inBlock // the first of the content
	inInfo
	inMeta
	inMetaInfo
)

type member uint8

const (
	memberOther member = iota
	memberParams
	memberResult
	memberError
	memberTask
	memberContent
	memberInfo
	memberMeta
	memberVersion // this one and those below have values that are kept
	memberID
	memberMethod
	memberName
	memberRequestID
	memberTaskID
	memberStatus
	memberResultType
	memberMode
	memberCode
	memberMessage
	memberIsError
	memberText
	memberServerVersion
)

// Scan reads the next bytes of the stream and calls found for each message that they complete.
func (s *Scanner) Scan(p []byte, found func(Frame)) {
	for len(p) > 0 {
		line, rest, ended := bytes.Cut(p, []byte{'\n'})
		for left := line; len(left) > 0; {
			s.at = s.before + int64(len(line)-len(left))
			left = s.step(left, found)
		}
		s.before += int64(len(line))
		if !s.framed && s.stray == "" {
			s.noteStray(line, ended)
		}
		if ended {
			*s = Scanner{token: s.token[:0], head: s.head[:0], stray: s.stray, text: s.text[:0], serverVersion: s.serverVersion}
		}
		p = rest
	}
}

// noteStray takes a piece of a line that has had no message. Of a broken message, or one
// that follows a banner on its line, it keeps nothing: that may be a tool's result.
func (s *Scanner) noteStray(piece []byte, ended bool) {
	s.head = append(s.head, piece[:min(len(piece), maxToken-len(s.head))]...)
	if !ended {
		return
	}
	line := bytes.TrimSpace(s.head)
	if brace := bytes.IndexByte(line, '{'); brace >= 0 && (bytes.Contains(line, []byte(`"jsonrpc"`)) || bytes.Contains(line, []byte(`"result"`))) {
		line = append(line[:brace], "{...}"...)
	}
	s.stray = string(line)
}

// Partial reports whether the stream stands in the middle of what may be a message.
func (s *Scanner) Partial() bool { return s.state != atLineStart && s.state != atLineEnd }

// beginsRequest reports whether p, as the next bytes, holds a request or begins what may be
// one. Bytes that go on with a message do not, since they cannot be held back.
func (s *Scanner) beginsRequest(p []byte) (request bool) {
	if s.Partial() {
		return false
	}
	trial := Scanner{state: s.state}
	trial.Scan(p, func(f Frame) { request = request || f.Kind == Request })
	return request || trial.Partial() && !trial.message.hasResult && !trial.message.hasError
}

// step consumes the start of p, which holds no newline, and returns the rest.
func (s *Scanner) step(p []byte, found func(Frame)) []byte {
	switch s.state {
	case atLineEnd:
		return nil
	case inString:
		return s.readString(p)
	case inScalar:
		return s.readScalar(p)
	case inSkipped:
		return s.skip(p)
	}
	switch c := p[0]; {
	case c == ' ' || c == '\t' || c == '\r':
	case s.level == inContent && c == '{':
		s.level, s.state = inBlock, atKey
	case s.level == inContent:
		s.skipContent()
		return p
	case s.state == atLineStart && c == '[':
		s.batch, s.state = true, atValue
	case s.state == atLineStart && c == '{', s.state == atValue:
		s.beginValue(c)
	case s.state == atKey && c == '"':
		if key, ok := shortString(p[1:]); ok {
			s.member, s.state = memberOf(s.level, key), atColon
			return p[len(key)+2:]
		}
		s.state, s.inKey, s.token = inString, true, append(s.token[:0], c)
	case s.state == atColon && c == ':', s.state == atComma && c == ',' && s.level == inBatch:
		s.state = atValue
	case s.state == atComma && c == ',':
		s.state = atKey
	case (s.state == atKey || s.state == atComma) && c == '}' && s.level != inBatch:
		s.endObject(found)
	default:
		s.state = atLineEnd
	}
	return p[1:]
}

func (s *Scanner) beginValue(c byte) {
	s.token = append(s.token[:0], c)
	if s.member == memberParams {
		s.message.name, s.message.requestID = "", ""
	}
	switch {
	case c == '{' && s.level == inBatch:
		s.message, s.level, s.state = message{start: s.at}, inMessage, atKey
	case c == '{' && s.member == memberParams:
		s.level, s.state = inParams, atKey
	case c == '{' && (s.member == memberResult || s.member == memberError):
		s.endValue()
		s.level, s.state = inReply, atKey
	case c == '{' && s.member == memberTask:
		s.level, s.state = inTask, atKey
	case c == '[' && s.member == memberContent:
		s.level = inContent
	case c == '{' && s.member == memberMeta:
		s.level, s.state = inMeta, atKey
	case c == '{' && s.member == memberInfo && s.level == inMeta:
		s.level, s.state = inMetaInfo, atKey
	case c == '{' && s.member == memberInfo:
		s.level, s.state = inInfo, atKey
	case c == '{' || c == '[':
		s.depth, s.state = 1, inSkipped
	case c == '"':
		s.state = inString
	case inWord(c):
		s.state = inScalar
	default:
		s.state = atLineEnd
	}
}

// skipContent passes over the rest of a result's content.
func (s *Scanner) skipContent() {
	s.level, s.member, s.state = inReply, memberOther, inSkipped
	s.depth, s.token = 1, append(s.token[:0], '[')
}

func (s *Scanner) endValue() {
	m, null := &s.message, s.token[0] == 'n'
	switch s.member {
	case memberVersion:
		m.versioned = string(s.token) == `"2.0"` || unquote(s.token) == "2.0"
	case memberID:
		m.id, m.hasID = ParseID(s.token), !null
	case memberMethod:
		m.method, m.hasMethod = text.Clip(unquote(s.token), maxName), s.token[0] == '"'
	case memberResult:
		m.hasResult = true
	case memberError:
		m.hasError = !null
	case memberName:
		m.name = text.Clip(unquote(s.token), maxName)
	case memberRequestID:
		m.requestID = ParseID(s.token)
	case memberTaskID:
		m.task = text.Clip(unquote(s.token), maxName)
	case memberStatus:
		m.status = text.Clip(unquote(s.token), maxName)
	case memberResultType:
		m.needsInput = string(s.token) == `"input_required"`
	case memberMode:
		m.url = string(s.token) == `"url"`
	case memberMessage:
		if m.hasError {
			m.errorText = unquote(s.token)
		}
	case memberIsError:
		m.isError = string(s.token) == "true"
	case memberText:
		s.text, m.hasText = append(s.text[:0], s.token...), true
	case memberServerVersion:
		if s.serverVersion == "" {
			s.serverVersion = text.Clip(unquote(s.token), maxName)
		}
	case memberCode:
		m.urlError = string(s.token) == urlElicitationRequired
	}
	s.member, s.state = memberOther, atComma
}

func (s *Scanner) endObject(found func(Frame)) {
	if s.level == inBlock {
		s.skipContent()
		return
	}
	s.level = [...]level{inMessage: inBatch, inParams: inMessage, inReply: inMessage, inTask: inReply, inInfo: inReply, inMeta: inReply, inMetaInfo: inMeta}[s.level]
	s.member, s.state = memberOther, atComma
	if s.level != inBatch {
		return
	}
	if !s.batch {
		s.state = atLineEnd
	}
	if f, ok := s.message.frame(); ok {
		s.framed, s.message.size = true, s.at+1-s.message.start
		found(f)
	}
}

func (s *Scanner) endKey() {
	key := s.token[1 : len(s.token)-1]
	if !unescaped(s.token) {
		key = []byte(unquote(s.token))
	}
	s.inKey, s.member, s.state = false, memberOf(s.level, key), atColon
}

func memberOf(l level, key []byte) member {
	if l != inMessage {
		switch key := string(key); {
		case l == inBlock && key == "text":
			return memberText
		case (l == inInfo || l == inMetaInfo) && key == "version":
			return memberServerVersion
		case l == inReply && key == "serverInfo", l == inMeta && key == "io.modelcontextprotocol/serverInfo":
			return memberInfo
		case l > inTask:
		case l == inReply && key == "content":
			return memberContent
		case l == inReply && key == "isError":
			return memberIsError
		case l == inReply && key == "_meta":
			return memberMeta
		case key == "taskId":
			return memberTaskID
		case key == "status":
			return memberStatus
		case l == inParams && key == "name":
			return memberName
		case l == inParams && key == "requestId":
			return memberRequestID
		case l == inParams && key == "mode":
			return memberMode
		case l == inReply && key == "task":
			return memberTask
		case l == inReply && key == "resultType":
			return memberResultType
		case l == inReply && key == "code":
			return memberCode
		case l == inReply && key == "message":
			return memberMessage
		}
		return memberOther
	}
	switch string(key) {
	case "jsonrpc":
		return memberVersion
	case "id":
		return memberID
	case "method":
		return memberMethod
	case "params":
		return memberParams
	case "result":
		return memberResult
	case "error":
		return memberError
	}
	return memberOther
}
