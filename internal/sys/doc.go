// Package sys has the small system calls that several packages need: pipes, sockets, signals
// and threads. The keeper imports it, and every package that it imports is initialised in each
// keeper, so it does without package net and gopsutil.
package sys
