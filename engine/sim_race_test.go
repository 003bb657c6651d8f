//go:build race

package engine

// The race detector makes a schedule ten times slower.
const defaultSchedules = 500
