package tree

// Footprinter is a [Table] that can tell a process's own memory from what it shares.
type Footprinter interface {
	// Footprint leaves out shared pages, or all but the process's share of them. It is
	// zero if that cannot be read.
	Footprint(pid int) uint64
}

// Footprint sums the members' memory without counting a shared page twice. On Linux it
// makes the kernel walk their page tables, so it costs more than [Members.Usage]. A process
// whose share cannot be read counts with its resident size.
func (ms Members) Footprint(table Table) (sum uint64) {
	reader, _ := table.(Footprinter)
	for _, m := range ms {
		var own uint64
		if reader != nil {
			own = reader.Footprint(m.PID)
		}
		if own == 0 {
			now, _ := Reread(table, m.Identity) // nothing, if it has ended meanwhile
			own = now.Memory
		}
		sum += own
	}
	return sum
}
