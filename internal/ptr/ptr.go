// Package ptr stands in for new with a value, which Go 1.25 lacks.
package ptr

// To returns a pointer to a copy of v.
func To[T any](v T) *T { return &v }
