package playbook

import (
	"fmt"
	"slices"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/compile/catalog"
	"github.com/musterfleet/muster/proto/action"
	"github.com/musterfleet/muster/proto/value"
)

// freeForm returns the index of the field that takes bare text, or -1.
func freeForm(schema *value.Schema) int {
	return slices.IndexFunc(schema.Fields, func(f value.Field) bool { return f.FreeForm })
}

// splitLine gives take the key=value words of line, and returns what is left.
func splitLine(entry *catalog.Entry, line string, take func(key, text string)) string {
	var free strings.Builder
	kept := 0
	for _, w := range splitWords(line) {
		key, text, ok := w.pair()
		if ok && freeForm(entry.Schema) >= 0 {
			field, known := entry.Schema.Field(key)
			ok = known && (!field.FreeForm && field.Type != value.TypeList || entry.Module == "")
		}
		if ok {
			take(key, text)
			free.WriteString(strings.TrimRight(line[kept:w.start], " "))
			kept = w.end
		}
	}
	rest := line
	if kept > 0 {
		rest = strings.TrimSpace(free.String() + line[kept:])
	}
	return rest
}

// ExpandBareText replaces the argument [action.BareText] with those that it
// would stand for in a task.
func ExpandBareText(entry *catalog.Entry, args *value.Map) (*value.Map, error) {
	if !args.Has(action.BareText) {
		return args, nil
	}
	expanded := args.Clone()
	expanded.Delete(action.BareText)
	rest := splitLine(entry, args.Text(action.BareText), func(key, text string) { expanded.Set(key, value.Text(text)) })
	switch i := freeForm(entry.Schema); {
	case strings.TrimSpace(rest) == "":
	case i < 0:
		return nil, fmt.Errorf("%s takes no free text; write its arguments as a map", entry.Name)
	default:
		expanded.Set(entry.Schema.Fields[i].Name, value.Text(rest))
	}
	return expanded, nil
}
