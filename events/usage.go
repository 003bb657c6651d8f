package events

import "time"

// Usage is what a server did and cost since its previous event that had one, so the totals
// of an instance are the sum over its events.
type Usage struct {
	// Version is the server's own, as its handshake gave it.
	Version string `json:"server_version,omitempty" cbor:"1,keyasint,omitempty"`
	// CPU and PeakMemory, which is resident, are those of its whole tree.
	CPU        time.Duration `json:"cpu_ns,omitempty" cbor:"2,keyasint,omitempty"`
	PeakMemory uint64        `json:"peak_memory_bytes,omitempty" cbor:"3,keyasint,omitempty"`
	Memory     []MemoryPoint `json:"memory,omitempty" cbor:"4,keyasint,omitempty"`

	// Tools has the calls that ended. The first began at From and the last ended at To.
	Tools []ToolUsage `json:"tools,omitempty" cbor:"5,keyasint,omitempty"`
	From  UnixMilli   `json:"from_ms,omitempty" cbor:"6,keyasint,omitempty"`
	To    UnixMilli   `json:"to_ms,omitempty" cbor:"7,keyasint,omitempty"`
	// CallsSoFar counts those and all the instance's earlier calls.
	CallsSoFar uint64 `json:"calls_so_far,omitempty" cbor:"8,keyasint,omitempty"`
	// FirstCall and FirstWake are the duration and the wake of the instance's first call, if
	// that is among them.
	FirstCall time.Duration `json:"first_call_ns,omitempty" cbor:"9,keyasint,omitempty"`
	FirstWake time.Duration `json:"first_wake_ns,omitempty" cbor:"10,keyasint,omitempty"`
}

// UnixMilli is a time in milliseconds since 1970.
type UnixMilli int64

// MemoryPoint is a point of the curve of a tree's resident memory.
type MemoryPoint struct {
	At    UnixMilli `json:"at_ms" cbor:"1,keyasint"`
	Bytes uint64    `json:"bytes" cbor:"2,keyasint"`
}

// ToolUsage sums up the calls of one tool, or of one other method.
type ToolUsage struct {
	Method string `json:"method" cbor:"1,keyasint"`
	Tool   string `json:"tool,omitempty" cbor:"2,keyasint,omitempty"`

	// These count the calls by their outcome.
	OK             uint64 `json:"ok,omitempty" cbor:"3,keyasint,omitempty"`
	ToolErrors     uint64 `json:"tool_error,omitempty" cbor:"4,keyasint,omitempty"`
	ProtocolErrors uint64 `json:"protocol_error,omitempty" cbor:"5,keyasint,omitempty"`
	Cancelled      uint64 `json:"cancelled,omitempty" cbor:"6,keyasint,omitempty"`
	Unanswered     uint64 `json:"unanswered,omitempty" cbor:"7,keyasint,omitempty"`

	// Total is how long the client waited for them all, and Wake how much of that they
	// waited for a server to take them.
	Total   time.Duration `json:"total_ns" cbor:"8,keyasint,omitempty"`
	Wake    time.Duration `json:"wake_ns,omitempty" cbor:"9,keyasint,omitempty"`
	Slowest time.Duration `json:"slowest_ns" cbor:"10,keyasint,omitempty"`
	// Durations has the buckets that are not empty, shortest first.
	Durations []Bucket `json:"durations" cbor:"11,keyasint,omitempty"`
}

// Bucket counts the calls that took up to a time, and more than about three quarters of it.
type Bucket struct {
	UpTo  time.Duration `json:"up_to_ns" cbor:"1,keyasint"`
	Calls uint64        `json:"calls" cbor:"2,keyasint"`
}
