package catalogue

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOnlyACallThatAChangeCanAffectIsRefused(t *testing.T) {
	const (
		path    = `"path":{"type":"string"}`
		mail    = `"mail":{"type":"string","pattern":"^(?!x).+"}`
		options = `"options":{"type":"array","items":{"properties":{"dry":{}}}}`
		unfit   = "no longer fit"
	)
	schema := func(properties, rest string) string {
		return `"name":"t","inputSchema":{"$schema":"http://json-schema.org/draft-07/schema#","properties":{` + properties + `}` + rest + `}`
	}
	for name, c := range map[string]struct{ old, now, arguments, want string }{
		"gone":                          {schema(path, ""), `"name":"other"`, `{}`, "is gone"},
		"other annotations":             {schema(path, ""), schema(path, "") + `,"annotations":{"destructiveHint":true}`, `{}`, "annotations"},
		"another title":                 {schema(path, ""), schema(path, "") + `,"annotations":{"title":"T"}`, `{}`, ""},
		"another output":                {schema(path, ""), schema(path, "") + `,"outputSchema":{}`, `{}`, ""},
		"an optional argument":          {schema(path, ""), schema(path+`,"n":{}`, ""), `{"path":"a"}`, ""},
		"and a pattern that Go lacks":   {schema(mail, ""), schema(mail+","+path, ""), `{"mail":"a"}`, ""},
		"a description":                 {schema(path, ""), schema(`"path":{"type":"string","description":"d"}`, ""), `{"path":"a"}`, ""},
		"a required argument":           {schema(path, ""), schema(path, `,"required":["path"]`), ``, unfit},
		"that the call has":             {schema(path, ""), schema(path, `,"required":["path"]`), `{"path":"a"}`, ""},
		"another type":                  {schema(path, ""), schema(`"path":{"type":"array"}`, ""), `{"path":"a"}`, unfit},
		"of an argument that it lacks":  {schema(path, ""), schema(`"path":{"type":"array"}`, ""), `{}`, ""},
		"wrong before and after":        {schema(path, ""), schema(`"path":{"type":"array"}`, ""), `{"path":1}`, ""},
		"an argument that is dropped":   {schema(path, ""), schema(`"file":{}`, ""), `{"path":"a"}`, unfit},
		"deep within":                   {schema(options, ""), schema(`"options":{"items":{"properties":{}}}`, ""), `{"options":[{"dry":true}]}`, unfit},
		"a reference":                   {schema(path, ""), schema(`"path":{"$ref":"#/$defs/p"}`, `,"$defs":{"p":{"type":"string"}}`), `{"path":"a"}`, ""},
		"a circle of them":              {schema(path, ""), schema(`"path":{"$ref":"#/$defs/p"}`, `,"$defs":{"p":{"allOf":[{"$ref":"#/$defs/p"}]}}`), `{"path":"a"}`, unfit},
		"a schema that cannot be known": {schema(path, ""), schema(`"path":{"$ref":"other.json"}`, ""), `{"path":"a"}`, unfit},
	} {
		list := func(tool string) Answer { return Answer{Result: []byte(`{"tools":[{` + tool + `}]}`)} }
		got := ""
		if change, ok := ChangedTools(list(c.old), list(c.now))["t"]; ok {
			got = change.Refusal([]byte(c.arguments))
		}
		assert.Contains(t, got, c.want, name)
		assert.Equal(t, c.want == "", got == "", name)
	}
}
