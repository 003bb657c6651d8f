// Package sigaction lets a process stop or die by a signal of its choice. The Go runtime
// never gives back a signal that it has caught.
package sigaction
