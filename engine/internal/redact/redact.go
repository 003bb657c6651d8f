// Package redact leads to the package that the command shares with the engine.
package redact

import "github.com/mcplc/mcplc/internal/redact"

// Redactor is [redact.Redactor].
type Redactor = redact.Redactor

// New is [redact.New].
func New(env, args []string) *Redactor { return redact.New(env, args) }
