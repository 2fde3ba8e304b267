package manifest

import (
	"maps"
	"slices"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/lang/timespan"
	"github.com/musterfleet/muster/controlplane/internal/lang/yaml"
	"github.com/musterfleet/muster/controlplane/internal/server/rollout/gate"
	"github.com/musterfleet/muster/controlplane/internal/server/templateinput"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
	"github.com/musterfleet/muster/proto/value"
)

// Write is the inverse of [Reader.Read], for definitions that a server has returned.
func Write(all *apiv1.Definitions) string {
	return yaml.Format{Width: -1}.Emit(writeMessage(all.ProtoReflect()))
}

func writeMessage(m protoreflect.Message) value.Value {
	out := &value.Map{}
	switch m := m.Interface().(type) {
	case *durationpb.Duration:
		return value.Text(timespan.Format(m.AsDuration()))
	case *apiv1.Gate:
		return value.Text(gate.Describe(m))
	case *apiv1.VariableGroup:
		out.Set("name", value.Text(m.GetName()))
		if m.GetDescription() != "" {
			out.Set("description", value.Text(m.GetDescription()))
		}
		for _, v := range m.GetVariables() {
			out.Set(sections[v.GetKind()], out.Map(sections[v.GetKind()]).Clone().Set(v.GetName(), writeVariable(v)))
		}
		return out
	}
	for fields, i := m.Descriptor().Fields(), 0; i < fields.Len(); i++ {
		if field := fields.Get(i); m.Has(field) && !slices.Contains(serversOwn, field.Name()) {
			out.Set(string(field.Name()), writeField(field, m.Get(field)))
		}
	}
	return out
}

func writeVariable(v *apiv1.Variable) value.Value {
	if v.GetFrom() != "" {
		return value.NewMap(1).Set("from", value.Text(v.GetFrom()))
	}
	if templateinput.IsSecret(v) {
		return value.Null{}
	}
	if v.GetKind() == templateinput.YAML {
		if root, err := yaml.Parse(&source.File{Text: v.GetValue()}); err == nil {
			return yaml.Decoder{}.Value(root)
		}
	}
	return value.Text(v.GetValue())
}

func writeField(field protoreflect.FieldDescriptor, v protoreflect.Value) value.Value {
	switch {
	case field.IsMap():
		entries := map[string]string{}
		out := &value.Map{}
		for key, entry := range v.Map().Range {
			entries[key.String()] = entry.String()
		}
		for _, key := range slices.Sorted(maps.Keys(entries)) {
			out.Set(key, value.Text(entries[key]))
		}
		return out
	case field.IsList():
		var out value.List
		for i := range v.List().Len() {
			out = append(out, writeValue(field, v.List().Get(i)))
		}
		return out
	}
	return writeValue(field, v)
}

func writeValue(field protoreflect.FieldDescriptor, v protoreflect.Value) value.Value {
	switch field.Kind() {
	case protoreflect.MessageKind:
		return writeMessage(v.Message())
	case protoreflect.BoolKind:
		return value.Bool(v.Bool())
	case protoreflect.Int64Kind:
		return value.Int(v.Int())
	case protoreflect.Uint32Kind:
		return value.Int(v.Uint())
	case protoreflect.EnumKind:
		if words := enumWords(field.Enum()); int(v.Enum()) < len(words) {
			return value.Text(words[v.Enum()])
		}
	}
	return value.Text(v.String())
}
