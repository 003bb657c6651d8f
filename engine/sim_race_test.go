//go:build race

package engine

// The race detector makes a schedule several times slower.
const defaultSchedules = 500
