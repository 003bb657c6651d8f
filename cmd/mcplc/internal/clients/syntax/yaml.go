package syntax

import (
	"errors"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"
)

type yamlReader struct {
	*yamlText
	anchors map[*yaml.Node]*Node
}

func parseYAML(text string) (*Node, error) {
	r := yamlReader{newYAMLText(text), map[*yaml.Node]*Node{}}
	root := &Node{}
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var doc yaml.Node
		if err := decoder.Decode(&doc); errors.Is(err, io.EOF) {
			return root, nil
		} else if err != nil {
			return nil, r.parseError(err)
		}
		node, err := r.node(doc.Content[0], 1)
		switch {
		case err != nil:
			return nil, err
		case node.Kind == Null:
		case root.Kind != Null:
			return nil, errorAt(text, node.Start, "a second YAML document begins here; keep one to a file")
		default:
			root = node
		}
	}
}

func (r *yamlReader) node(y *yaml.Node, depth int) (*Node, error) {
	node := &Node{Start: r.offset(y.Line, y.Column)}
	var err error
	switch {
	case y.Kind == yaml.AliasNode:
		return r.alias(y, node.Start)
	case y.Kind == yaml.ScalarNode:
		r.scalar(node, y)
	case depth > maxDepth:
		err = tooDeep(r.text, node.Start)
	case y.Kind == yaml.SequenceNode:
		err = r.list(node, y, depth)
	default:
		err = r.mapping(node, y, depth)
	}
	if y.Anchor != "" {
		r.anchors[y] = node
	}
	return node, err
}

// alias returns a list or map itself, now shared. A scalar's alias gets a node of its
// own, since it can be moved like any other word.
func (r *yamlReader) alias(y *yaml.Node, start int) (*Node, error) {
	target := r.anchors[y.Alias]
	if target == nil {
		return nil, invalid(YAML, r.text, start, "alias *"+y.Value+" is inside its own anchor")
	}
	target.Walk(func(n *Node) bool {
		fresh := !n.Shared
		n.Shared = true
		return fresh
	})
	if target.Is(List, Map) {
		return target, nil
	}
	return &Node{Kind: target.Kind, Text: target.Text, Start: start, End: start + len("*") + len(y.Value)}, nil
}

func (r *yamlReader) scalar(node *Node, y *yaml.Node) {
	node.Kind, node.Text = String, y.Value
	switch y.ShortTag() {
	case "!!null":
		node.Kind, node.Text = Null, ""
	case "!!bool":
		node.Kind = Bool
	case "!!int", "!!float":
		node.Kind = Number
	}
	start := r.afterProperties(node.Start)
	node.Marked, node.End = start != node.Start, r.scalarEnd(y, start)
}

func (r *yamlReader) list(node *Node, y *yaml.Node, depth int) error {
	node.Kind, node.Block, node.Start = List, y.Style&yaml.FlowStyle == 0, r.afterProperties(node.Start)
	for _, child := range y.Content {
		item, err := r.node(child, depth+1)
		if err != nil {
			return err
		}
		node.Items = append(node.Items, item)
	}
	return nil
}

func (r *yamlReader) mapping(node *Node, y *yaml.Node, depth int) error {
	node.Kind = Map
	seen := map[string]bool{}
	var merged []*Node
	for i := 0; i < len(y.Content); i += 2 {
		key, err := r.node(y.Content[i], depth+1)
		if err != nil {
			return err
		}
		value, err := r.node(y.Content[i+1], depth+1)
		if err != nil {
			return err
		}
		name := key.Text
		if key.Kind == Null {
			name = y.Content[i].Value
		}
		switch {
		case y.Content[i].ShortTag() == "!!merge":
			merged = append(append(merged, value), value.Items...)
		case seen[name]:
			return duplicate(r.text, key.Start, name)
		default:
			seen[name] = true
			node.Members = append(node.Members, Member{name, value, key.Start, key.Start, y.Style&yaml.FlowStyle != 0})
		}
	}
	for _, from := range merged {
		for _, m := range from.Members {
			if !seen[m.Key] {
				seen[m.Key] = true
				node.Members = append(node.Members, m)
			}
		}
	}
	return nil
}
