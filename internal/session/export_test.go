package session

const (
	AnswerLimit       = answerLimit
	HandshakeLimit    = handshakeLimit
	Linger            = linger
	MaxLine           = maxLine
	MaxUnusedRestarts = maxUnusedRestarts
	StallLimit        = stallLimit
)
