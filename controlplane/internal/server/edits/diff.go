package edits

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/musterfleet/muster/controlplane/internal/lang/timespan"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

// longestQuote is the longest value that a change spells out.
const longestQuote = 100

var (
	// untold fields are kept by the server, and no edit of anybody's.
	untold = []protoreflect.Name{"name", "version", "missing", "next_run", "last_error"}
	// inert fields make no difference to a run.
	inert = []protoreflect.Name{"description", "label", "help", "launchers", "schedules", "webhook", "notifications"}
)

// Diff lists the differences of two definitions, whose secrets have been taken out. Before is nil for a new one.
func Diff(before, after proto.Message) []Change {
	old := after.ProtoReflect().Type().Zero()
	if before != nil {
		old = before.ProtoReflect()
	}
	return diff("", old, after.ProtoReflect())
}

func diff(prefix string, before, after protoreflect.Message) (changes []Change) {
	fields := after.Descriptor().Fields()
	for i := range fields.Len() {
		field := fields.Get(i)
		if same(field, before, after) || slices.Contains(untold, field.Name()) {
			continue
		}
		for _, c := range diffField(prefix, field, before, after) {
			c.Inert = c.Inert || slices.Contains(inert, field.Name())
			changes = append(changes, c)
		}
	}
	return changes
}

func diffField(prefix string, field protoreflect.FieldDescriptor, before, after protoreflect.Message) []Change {
	name := prefix + string(field.Name())
	switch {
	case isRows(field):
		return diffRows(before.Get(field).List(), after.Get(field).List())
	case isNested(field):
		return diff(name+".", before.Get(field).Message(), after.Get(field).Message())
	}
	from := quote(field, before)
	to := quote(field, after)
	// What has just been made a secret was one all along.
	concealed := field.Name() != "kind" && (isSecret(before) || isSecret(after))
	switch {
	case concealed || max(len(from), len(to)) > longestQuote:
		return []Change{{Text: name + " changed"}}
	case !before.IsValid():
		return []Change{{Text: name + ": " + to}}
	}
	return []Change{{Text: name + ": " + from + " → " + to}}
}

func isSecret(m protoreflect.Message) bool {
	switch m := m.Interface().(type) {
	case *apiv1.Variable:
		return strings.HasPrefix(m.GetKind(), "secret")
	case *apiv1.Question:
		return m.GetKind() == "secret"
	}
	return false
}

func diffRows(before, after protoreflect.List) (changes []Change) {
	oldRows, old := rowsOf(before)
	newRows, kept := rowsOf(after)
	for _, r := range oldRows {
		if _, stays := kept[r.key]; !stays {
			changes = append(changes, Change{Text: fmt.Sprintf("removed the %.200s", r.title)})
		}
	}
	for _, r := range newRows {
		if earlier, known := old[r.key]; known {
			changes = append(changes, diff(fmt.Sprintf("the %.200s, ", r.title), earlier.Message, r.Message)...)
		} else {
			changes = append(changes, Change{Text: fmt.Sprintf("added the %.200s", r.title)})
		}
	}
	sameKey := func(one, other row) bool { return one.key == other.key }
	if len(changes) == 0 && !slices.EqualFunc(oldRows, newRows, sameKey) {
		changes = append(changes, Change{Text: "put its rows in another order"})
	}
	return changes
}

func quote(field protoreflect.FieldDescriptor, m protoreflect.Message) string {
	v := m.Get(field)
	var items []string
	switch {
	case !m.Has(field) && field.Kind() != protoreflect.BoolKind:
		return "none"
	case field.IsMap():
		for key, item := range v.Map().Range {
			items = append(items, key.String()+"="+quoteOne(field.MapValue(), item))
		}
		slices.Sort(items)
	case field.IsList():
		for i := range v.List().Len() {
			items = append(items, quoteOne(field, v.List().Get(i)))
		}
	default:
		return quoteOne(field, v)
	}
	return "[" + strings.Join(items, ", ") + "]"
}

func quoteOne(field protoreflect.FieldDescriptor, v protoreflect.Value) string {
	switch field.Kind() {
	case protoreflect.StringKind:
		return strconv.Quote(v.String())
	case protoreflect.EnumKind:
		if known := field.Enum().Values().ByNumber(v.Enum()); known != nil {
			_, word, _ := strings.Cut(string(known.Name()), "_")
			return strings.ToLower(word)
		}
	case protoreflect.MessageKind:
		if span, ok := v.Message().Interface().(*durationpb.Duration); ok {
			return timespan.Format(span.AsDuration())
		}
		return fmt.Sprint(v.Message().Interface())
	}
	return v.String()
}
