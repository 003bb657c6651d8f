package replay

import (
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
)

func TestTheManualHasEveryKindAndField(t *testing.T) {
	manual, err := os.ReadFile("../docs/reference/events.md")
	require.NoError(t, err)
	kinds, fields, _ := strings.Cut(string(manual), "## Fields")
	for _, kind := range events.Kinds() {
		assert.True(t, strings.Contains(kinds, "\n| `"+string(kind)+"` |"), kind)
	}
	var check func(reflect.Type)
	check = func(typ reflect.Type) {
		switch typ.Kind() {
		case reflect.Pointer, reflect.Slice:
			check(typ.Elem())
		case reflect.Struct:
			for i := range typ.NumField() {
				field := typ.Field(i)
				if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" {
					assert.True(t, strings.Contains(fields, "`"+name+"`"), name)
					check(field.Type)
				}
			}
		}
	}
	check(reflect.TypeFor[events.Event]())
}
