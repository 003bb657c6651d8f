package events

// Identity names one process of one [Place] for good, though its pid be reused.
type Identity struct {
	PID int `json:"pid" cbor:"1,keyasint"`
	// Start is the start time in the system's own raw unit. No clock step moves it.
	Start uint64 `json:"start" cbor:"2,keyasint"`
	// Inode is the process's pidfs inode, on kernels that have one.
	Inode uint64 `json:"inode,omitempty" cbor:"3,keyasint,omitempty"`
}

// Same reports whether both name one process.
func (id Identity) Same(other Identity) bool {
	return id.PID == other.PID && id.Start == other.Start &&
		(id.Inode == 0 || other.Inode == 0 || id.Inode == other.Inode)
}

// Process is a process as an event lists it.
type Process struct {
	Identity
	// Name is the program's short name, never its arguments.
	Name  string `json:"name,omitempty" cbor:"4,keyasint,omitempty"`
	SID   int    `json:"sid,omitempty" cbor:"5,keyasint,omitempty"`
	Proof Proof  `json:"proof,omitempty" cbor:"6,keyasint,omitempty"`
	// Spared says why the process is left alone, if it is.
	Spared Sparing `json:"spared,omitempty" cbor:"7,keyasint,omitempty"`
	// Coalition is, on macOS, what a process shares with all that it forks, but not with an app that it opens.
	Coalition uint64 `json:"coalition,omitempty" cbor:"60,keyasint,omitempty"`
}

// Place is where pids mean something: one PID namespace in one boot of one host.
type Place struct {
	Host string `json:"host" cbor:"1,keyasint"`
	// Machine tells hosts apart better than their names, and outlasts a boot.
	Machine   string `json:"machine,omitempty" cbor:"2,keyasint,omitempty"`
	Boot      string `json:"boot" cbor:"3,keyasint"`
	Namespace uint64 `json:"namespace,omitempty" cbor:"4,keyasint,omitempty"`
	// Init is the start time of pid 1, because namespace numbers are reused. It is zero
	// where /proc hides pid 1.
	Init uint64 `json:"init,omitempty" cbor:"5,keyasint,omitempty"`
}

// SameHost reports whether both places are on one host, in whichever boot.
func (p Place) SameHost(other Place) bool {
	return p.Boot == other.Boot || p.Machine == other.Machine
}

// SamePIDs reports whether an [Identity] from one place is valid in the other.
func (p Place) SamePIDs(other Place) bool {
	return p.Boot == other.Boot && p.Namespace == other.Namespace && (p.Init == other.Init || p.Init == 0 || other.Init == 0)
}

// Proof is what showed that a process belongs to an instance.
type Proof string

// The proofs of ownership.
const (
	ProofRecorded Proof = "recorded" // its identity was recorded as a member
	ProofCgroup   Proof = "cgroup"   // it is in the instance's cgroup
	ProofJob      Proof = "job"      // it is in the instance's Job Object
	ProofParent   Proof = "parent"   // its parent is proven, or is the keeper
	ProofMarker   Proof = "marker"   // it has the marker, and the leader's sid or an adopting parent
	ProofSession  Proof = "session"  // it shares a sid begun in the tree with a proven process

	// ProofConfirmed is a person's word that an adopted leader has leaked and is to end.
	ProofConfirmed Proof = "confirmed"
)

// Sparing is why a member of a tree is left running.
type Sparing string

// The reasons to spare a process.
const (
	SparedBrowser     Sparing = "browser"     // a browser without automation flags
	SparedMultiplexer Sparing = "multiplexer" // a tmux or screen server
	SparedAgent       Sparing = "agent"       // an ssh master or agent, gpg-agent, or a helper that podman shares
	SparedGlob        Sparing = "glob"        // its executable matches a Spare glob
	SparedShared      Sparing = "shared"      // a detached back end that serves a process outside the tree
	SparedDetached    Sparing = "detached"    // it is of no server's tree, and its host has ended by its own choice
	SparedDescendant  Sparing = "descendant"  // it descends from a spared process
)
