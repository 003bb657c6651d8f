// Package syntax reads JSON with comments, TOML and YAML into one kind of tree that
// knows where each value stands, and edits the text without touching other bytes.
package syntax

import "slices"

// Kind is the type of a value.
type Kind uint8

// The kinds of value. Dates and the like count as strings.
const (
	Null Kind = iota
	String
	Number
	Bool
	List
	Map
)

// Node is one value. Start and End are offsets into the document's text: both are
// known for a scalar, and Start for a list that is the value of a key.
type Node struct {
	Kind       Kind
	Block      bool // a YAML list written with dashes
	Shared     bool // a YAML alias shows it in a second place
	Marked     bool // a scalar with a YAML anchor or tag, which Start includes
	Start, End int
	Text       string // a scalar's value; a number as it is written
	Items      []*Node
	Members    []Member
}

// Member is one key of a map and its value.
type Member struct {
	Key       string
	Value     *Node
	start     int  // of the key as written, with any dotted parts before it
	nameStart int  // of the key's last part
	inline    bool // between braces, where commas part the members
}

// Member returns the member with that key, or nil. A nil node has no members.
func (n *Node) Member(key string) *Member {
	if n == nil {
		return nil
	}
	i := slices.IndexFunc(n.Members, func(m Member) bool { return m.Key == key })
	if i < 0 {
		return nil
	}
	return &n.Members[i]
}

// Get returns the value of key, or nil.
func (n *Node) Get(key string) *Node {
	if m := n.Member(key); m != nil {
		return m.Value
	}
	return nil
}

// Is reports whether the node exists and is of one of the kinds.
func (n *Node) Is(kinds ...Kind) bool { return n != nil && slices.Contains(kinds, n.Kind) }

// Scalar returns the text of a string, number or boolean, and "" for all else.
func (n *Node) Scalar() string {
	if n.Is(String, Number, Bool) {
		return n.Text
	}
	return ""
}

// Walk visits n and all below it, once each, and does not go below a node for which
// visit returns false.
func (n *Node) Walk(visit func(*Node) bool) {
	seen := map[*Node]bool{}
	var walk func(*Node)
	walk = func(n *Node) {
		if seen[n] || !visit(n) {
			return
		}
		if n.Shared {
			seen[n] = true
		}
		for _, item := range n.Items {
			walk(item)
		}
		for _, m := range n.Members {
			walk(m.Value)
		}
	}
	walk(n)
}

// Equal reports whether two trees hold the same values in the same order, apart from
// the keys that except lists for a map of a.
func Equal(a, b *Node, except map[*Node][]string) bool {
	compared := map[[2]*Node]bool{} // aliases can repeat a value exponentially often
	var equal func(a, b *Node) bool
	equal = func(a, b *Node) bool {
		if a.Shared {
			if compared[[2]*Node{a, b}] {
				return true
			}
			compared[[2]*Node{a, b}] = true
		}
		left, right := a.Members, b.Members
		if keys := except[a]; keys != nil {
			excepted := func(m Member) bool { return slices.Contains(keys, m.Key) }
			left = slices.DeleteFunc(slices.Clone(left), excepted)
			right = slices.DeleteFunc(slices.Clone(right), excepted)
		}
		return a.Kind == b.Kind && a.Text == b.Text && slices.EqualFunc(a.Items, b.Items, equal) &&
			slices.EqualFunc(left, right, func(l, r Member) bool { return l.Key == r.Key && equal(l.Value, r.Value) })
	}
	return equal(a, b)
}
