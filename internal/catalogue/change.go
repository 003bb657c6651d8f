package catalogue

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
)

// tool is what decides whether a call of a tool means the same as before.
type tool struct {
	Name        string
	InputSchema json.RawMessage
	Annotations map[string]json.RawMessage
}

func toolsOf(answer Answer) map[string]tool {
	byName := map[string]tool{}
	for _, item := range Tools.Items(answer) {
		var t tool
		_ = json.Unmarshal(item, &t) // what has no name is never called
		delete(t.Annotations, "title")
		byName[t.Name] = t
	}
	return byName
}

// Change is how a tool differs from what a client was told of it.
type Change struct {
	listed, now tool
	gone        bool
}

// ChangedTools returns, by name, the tools of the old list whose calls a change may affect.
func ChangedTools(old, now Answer) map[string]Change {
	changed, current := map[string]Change{}, toolsOf(now)
	for name, before := range toolsOf(old) {
		after, ok := current[name]
		c := Change{before, after, !ok}
		if c.gone || c.otherAnnotations() || canonical(before.InputSchema) != canonical(after.InputSchema) {
			changed[name] = c
		}
	}
	return changed
}

func (c Change) otherAnnotations() bool {
	return canonical(Object(c.listed.Annotations)) != canonical(Object(c.now.Annotations))
}

// Refusal says why a call with these arguments must not run, or returns "" if the change cannot affect it.
func (c Change) Refusal(arguments json.RawMessage) string {
	const again = " since it was listed, so this call was not run; list the tools again"
	if len(arguments) == 0 || string(arguments) == "null" {
		arguments = []byte("{}")
	}
	switch name := c.listed.Name; {
	case c.gone:
		return "the server's tools have changed, and " + name + " is gone, so this call was not run"
	case c.otherAnnotations():
		return "the annotations of the tool " + name + " have changed" + again
	case !stillFit(arguments, c.listed.InputSchema, c.now.InputSchema):
		return "the call no longer fits, as the parameters of the tool " + name + " have changed" + again
	}
	return ""
}

// stillFit reports whether a new schema takes arguments no worse than the old one did. What is
// wrong by both is for the server to refuse. If the new one cannot be judged, they do not fit.
func stillFit(arguments, old, now json.RawMessage) bool {
	if losesArgument(arguments, old, now) {
		return false
	}
	old, now = relevant(old, arguments), relevant(now, arguments)
	if canonical(old) == canonical(now) {
		return true
	}
	fitted, judged := fit(arguments, old)
	fits, _ := fit(arguments, now)
	return fits || judged && !fitted
}

func membersOf(object json.RawMessage) (members map[string]json.RawMessage) {
	_ = json.Unmarshal(object, &members) // what is no object has none
	return members
}

// losesArgument reports whether a value has a member that only the old schema declares. Most
// schemas would allow it, and the server would run the call without it, such as without "dryRun".
func losesArgument(value, old, now json.RawMessage) bool {
	before, after := membersOf(old), membersOf(now)
	if len(before) == 0 || after["properties"] == nil && (after["$ref"] != nil || after["anyOf"] != nil || after["oneOf"] != nil || after["allOf"] != nil) {
		return false
	}
	declared, still := membersOf(before["properties"]), membersOf(after["properties"])
	for name, member := range membersOf(value) {
		if declared[name] != nil && (still[name] == nil || losesArgument(member, declared[name], still[name])) {
			return true
		}
	}
	var items []json.RawMessage
	_ = json.Unmarshal(value, &items) // what is no array has none
	return slices.ContainsFunc(items, func(item json.RawMessage) bool { return losesArgument(item, before["items"], after["items"]) })
}

// relevant returns a schema without its name, without a dialect that the validator may not know,
// and without the properties that a call does not have, in which a pattern may be
// beyond Go's regular expressions.
func relevant(schema, arguments json.RawMessage) json.RawMessage {
	members, given := membersOf(schema), membersOf(arguments)
	delete(members, "$id")
	if !strings.Contains(string(members["$schema"]), "/draft-07/schema#") {
		delete(members, "$schema")
	}
	if properties := membersOf(members["properties"]); properties != nil && !strings.Contains(string(schema), `"#/properties/`) {
		maps.DeleteFunc(properties, func(name string, _ json.RawMessage) bool { return given[name] == nil })
		members["properties"] = Object(properties)
	}
	return Object(members)
}

// fit validates arguments. It loads no schema from elsewhere.
func fit(arguments, schema json.RawMessage) (fits, judged bool) {
	var parsed jsonschema.Schema
	var value any
	err := errors.Join(json.Unmarshal(schema, &parsed), json.Unmarshal(arguments, &value))
	if err != nil || !finite(schema, schema, map[string]bool{}) {
		return false, false
	}
	resolved, err := parsed.Resolve(nil)
	if err != nil {
		return false, false
	}
	return resolved.Validate(value) == nil, true
}

// finite reports whether the references in a part of a schema are known to come to an end. The
// validator would follow a circle of them until the program dies. Ended has those that were followed.
func finite(root, part json.RawMessage, ended map[string]bool) bool {
	members := membersOf(part)
	var ref string
	if err := json.Unmarshal(members["$ref"], &ref); err == nil {
		if _, followed := ended[ref]; !followed {
			ended[ref] = false
			pointer, local := strings.CutPrefix(ref, "#/")
			target := root
			for name := range strings.SplitSeq(pointer, "/") {
				target = membersOf(target)[name]
			}
			ended[ref] = local && target != nil && finite(root, target, ended)
		}
		if !ended[ref] {
			return false
		}
	}
	inner := slices.Collect(maps.Values(members))
	_ = json.Unmarshal(part, &inner) // it may be an array
	return members["$dynamicRef"] == nil && members["$id"] == nil &&
		!slices.ContainsFunc(inner, func(part json.RawMessage) bool { return !finite(root, part, ended) })
}
