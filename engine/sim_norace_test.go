//go:build !race

package engine

const defaultSchedules = 10_000
