package syntax

import (
	"errors"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
)

// tomlReader gathers a table's keys from wherever headers and dotted keys put them.
type tomlReader struct {
	text     string
	children map[tomlKey]*Node
	declared map[*Node]bool // tables that have had their header
}

type tomlKey struct {
	table *Node
	name  string
}

// tomlPlace is a table and how deep it lies.
type tomlPlace struct {
	table *Node
	depth int
}

func parseTOML(text string) (*Node, error) {
	data := []byte(text)
	r := tomlReader{text, map[tomlKey]*Node{}, map[*Node]bool{}}
	root := tomlPlace{&Node{Kind: Map}, 1}
	var parser unstable.Parser
	parser.Reset(data)
	for current := root; parser.NextExpression(); {
		var err error
		if expr := parser.Expression(); expr.Kind == unstable.KeyValue {
			err = r.keyValue(current, expr, false)
		} else {
			current, err = r.header(root, expr)
		}
		if err != nil {
			return nil, err
		}
	}
	// The decoder gives the parser's errors a place, and checks what the parser does not.
	if err := toml.Unmarshal(data, new(map[string]any)); err != nil {
		var fault *toml.DecodeError
		if !errors.As(err, &fault) {
			return nil, err
		}
		line, column := fault.Position()
		offset := 0
		for range line - 1 {
			offset += strings.IndexByte(text[offset:], '\n') + 1
		}
		if strings.Contains(err.Error(), "nested") {
			return nil, tooDeep(text, offset+column-1)
		}
		return nil, invalid(TOML, text, offset+column-1, strings.TrimPrefix(err.Error(), "toml: "))
	}
	return root.table, nil
}

// descend follows a dotted key up to its last part, which it returns as a member
// without a value.
func (r *tomlReader) descend(at tomlPlace, expr *unstable.Node) (tomlPlace, Member, error) {
	last := Member{start: -1}
	for parts := expr.Key(); parts.Next(); {
		last.Key, last.nameStart = string(parts.Node().Data), int(parts.Node().Raw.Offset)
		if last.start < 0 {
			last.start = last.nameStart
		}
		if parts.IsLast() {
			break
		}
		at = (tomlPlace{r.child(at.table, last, Map), at.depth + 1})
		if at.depth > maxDepth {
			return at, last, tooDeep(r.text, last.nameStart)
		}
		if items := at.table.Items; len(items) > 0 {
			at.table = items[len(items)-1]
		}
	}
	return at, last, nil
}

// child returns what table holds under m's key, after adding an empty value if need be.
func (r *tomlReader) child(table *Node, m Member, kind Kind) *Node {
	key := tomlKey{table, m.Key}
	if r.children[key] == nil {
		m.Value = &Node{Kind: kind}
		r.children[key] = m.Value
		table.Members = append(table.Members, m)
	}
	return r.children[key]
}

func (r *tomlReader) header(root tomlPlace, expr *unstable.Node) (tomlPlace, error) {
	at, last, err := r.descend(root, expr)
	if err != nil {
		return at, err
	}
	if expr.Kind == unstable.ArrayTable {
		list, table := r.child(at.table, last, List), &Node{Kind: Map}
		list.Items = append(list.Items, table)
		return tomlPlace{table, at.depth + 1}, nil
	}
	table := r.child(at.table, last, Map)
	if r.declared[table] {
		return at, duplicate(r.text, last.nameStart, last.Key)
	}
	r.declared[table] = true
	return tomlPlace{table, at.depth + 1}, nil
}

func (r *tomlReader) keyValue(at tomlPlace, expr *unstable.Node, inline bool) error {
	at, last, err := r.descend(at, expr)
	if err != nil {
		return err
	}
	if r.children[tomlKey{at.table, last.Key}] != nil {
		return duplicate(r.text, last.nameStart, last.Key)
	}
	last.inline = inline
	node := r.child(at.table, last, Null)
	// The parser gives an array no range: it is what follows the equals sign.
	for parts := expr.Key(); parts.Next(); {
		node.Start = skip(r.text, int(parts.Node().Raw.Offset+parts.Node().Raw.Length), " \t=")
	}
	return r.fill(node, expr.Value(), at.depth+1)
}

func (r *tomlReader) fill(node *Node, value *unstable.Node, depth int) error {
	switch value.Kind {
	case unstable.Array:
		node.Kind = List
	case unstable.InlineTable:
		node.Kind = Map
	case unstable.Bool:
		node.Kind = Bool
	case unstable.Integer, unstable.Float:
		node.Kind = Number
	default:
		node.Kind = String
	}
	if !node.Is(List, Map) {
		node.Text, node.Start, node.End = string(value.Data), int(value.Raw.Offset), int(value.Raw.Offset+value.Raw.Length)
		return nil
	}
	if depth > maxDepth {
		return tooDeep(r.text, node.Start)
	}
	for children := value.Children(); children.Next(); {
		var err error
		if node.Kind == Map {
			err = r.keyValue(tomlPlace{node, depth}, children.Node(), true)
		} else {
			item := &Node{Start: node.Start}
			node.Items = append(node.Items, item)
			err = r.fill(item, children.Node(), depth+1)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
