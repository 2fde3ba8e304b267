// Package manifest reads and writes definitions as YAML. The keys are the
// fields of their schemas, but for variables, secrets and uploads.
package manifest

import (
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/lang/timespan"
	"github.com/musterfleet/muster/controlplane/internal/lang/yaml"
	"github.com/musterfleet/muster/controlplane/internal/server/rollout/gate"
	"github.com/musterfleet/muster/controlplane/internal/server/templates"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
	"github.com/musterfleet/muster/proto/value"
	"github.com/musterfleet/muster/proto/value/suggest"
)

// serversOwn are the fields that a file cannot set.
var serversOwn = []protoreflect.Name{"missing", "next_run", "last_error", "saved_by", "version"}

// Reader gathers the definitions of files.
type Reader struct {
	// Secret is told of each secret, before any error could show it.
	Secret func(string)
	// Upload returns the id of a directory's snapshot. The path is as the file gives it.
	Upload func(path string, from *source.File) (id string, err error)

	Definitions apiv1.Definitions
	positions   map[templates.Definition]source.Pos
}

// Read adds the documents of one file.
func (r *Reader) Read(file *source.File) error {
	documents, err := yaml.ParseAll(file)
	if r.positions == nil {
		r.positions = map[templates.Definition]source.Pos{}
	}
	for i := 0; err == nil && i < len(documents); i++ {
		if !documents[i].IsNull() {
			err = r.message(documents[i], r.Definitions.ProtoReflect(), "the file")
		}
	}
	return err
}

// Locate gives a server's message the position of the definition that it begins with.
func (r *Reader) Locate(message string) error {
	for _, d := range slices.Backward(templates.Each(&r.Definitions)) {
		if strings.HasPrefix(message, templates.KindOf(d)+" "+d.GetName()+": ") {
			return source.Errorf(r.positions[d], "%s", message)
		}
	}
	return source.Errorf(source.Pos{}, "%s", message)
}

func (r *Reader) message(node *yaml.Node, into protoreflect.Message, what string) error {
	if node.Kind != yaml.Mapping {
		return source.Errorf(node.Pos, "%s must be a map", what).
			WithHint("its keys are " + strings.Join(r.keys(into), ", "))
	}
	if d, isDefinition := into.Interface().(templates.Definition); isDefinition {
		r.positions[d] = node.Pos
	}
	special := r.special(into.Interface())
	for _, pair := range node.Pairs {
		key := pair.Key.Text
		keys := r.keys(into)
		var err error
		switch {
		case !slices.Contains(keys, key):
			hint := suggest.Hint(key, keys)
			if hint == "" {
				hint = "its keys are " + strings.Join(keys, ", ")
			}
			err = source.Errorf(pair.Key.Pos, "%s has no key %q", what, key).WithHint(hint)
		case pair.Value.IsNull():
		case special[key] != nil:
			err = special[key](pair.Value)
		default:
			err = r.field(pair.Value, into, into.Descriptor().Fields().ByTextName(key))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *Reader) keys(of protoreflect.Message) (keys []string) {
	for fields, i := of.Descriptor().Fields(), 0; i < fields.Len(); i++ {
		if name := fields.Get(i).Name(); !slices.Contains(serversOwn, name) {
			keys = append(keys, string(name))
		}
	}
	for key := range r.special(of.Interface()) {
		keys = append(keys, key)
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

func (r *Reader) field(node *yaml.Node, into protoreflect.Message, field protoreflect.FieldDescriptor) error {
	switch name := string(field.Name()); {
	case field.IsMap():
		return eachPair(node, name, func(key string, node *yaml.Node) error {
			text, err := textOf(node, key)
			into.Mutable(field).Map().Set(protoreflect.ValueOfString(key).MapKey(), protoreflect.ValueOfString(text))
			return err
		})
	case field.IsList():
		items := node.Items
		list := into.Mutable(field).List()
		if node.Kind != yaml.Sequence {
			items = []*yaml.Node{node}
		}
		for _, item := range items {
			v, err := r.value(item, field, list.NewElement(), "an item of "+name)
			if err != nil {
				return err
			}
			list.Append(v)
		}
		return nil
	default:
		v, err := r.value(node, field, into.NewField(field), name)
		if err == nil {
			into.Set(field, v)
		}
		return err
	}
}

func eachPair(node *yaml.Node, what string, visit func(key string, node *yaml.Node) error) error {
	if node.Kind != yaml.Mapping {
		return source.Errorf(node.Pos, "%s must be a map of names to values", what)
	}
	for _, pair := range node.Pairs {
		if err := visit(pair.Key.Text, pair.Value); err != nil {
			return err
		}
	}
	return nil
}

// textOf takes a scalar as it is written, so that the ref 1.10 is not 1.1.
func textOf(node *yaml.Node, what string) (string, error) {
	switch {
	case node.IsNull():
		return "", nil
	case node.Kind != yaml.Scalar || node.IsVault():
		return "", source.Errorf(node.Pos, "%s must be plain text", what)
	}
	return node.Text, nil
}

func (r *Reader) value(
	node *yaml.Node, field protoreflect.FieldDescriptor, empty protoreflect.Value, what string,
) (v protoreflect.Value, err error) {
	if field.Message() != nil && !writtenAsText(field) {
		return empty, r.message(node, empty.Message(), what)
	}
	text, err := textOf(node, what)
	if err != nil {
		return v, err
	}
	wrong := func(kind string) error { return source.Errorf(node.Pos, "%s must be %s", what, kind) }
	switch field.Kind() {
	case protoreflect.BoolKind:
		truth, ok := value.Convert(value.Text(text), value.TypeBool)
		if !ok {
			return v, wrong("true or false")
		}
		return protoreflect.ValueOfBool(value.Truthy(truth)), nil
	case protoreflect.Int64Kind:
		number, err := strconv.ParseInt(text, 10, 64)
		if err != nil {
			return v, wrong("a whole number")
		}
		return protoreflect.ValueOfInt64(number), nil
	case protoreflect.Uint32Kind:
		number, err := strconv.ParseUint(text, 10, 32)
		if err != nil {
			return v, wrong("a whole number, from 0 up")
		}
		return protoreflect.ValueOfUint32(uint32(number)), nil
	case protoreflect.EnumKind:
		words := enumWords(field.Enum())
		if i := slices.Index(words, text); i > 0 {
			return protoreflect.ValueOfEnum(protoreflect.EnumNumber(i)), nil
		}
		return v, wrong("one of " + strings.Join(words[1:], ", "))
	case protoreflect.MessageKind:
		return messageOf(text, empty, node.Pos)
	}
	return protoreflect.ValueOfString(text), nil
}

func writtenAsText(field protoreflect.FieldDescriptor) bool {
	return field.Message().Name() == "Duration" || field.Message().Name() == "Gate"
}

func messageOf(text string, empty protoreflect.Value, pos source.Pos) (protoreflect.Value, error) {
	if _, isGate := empty.Message().Interface().(*apiv1.Gate); isGate {
		condition, err := gate.Parse(text)
		if err != nil {
			return empty, source.At(pos, err)
		}
		return protoreflect.ValueOfMessage(condition.ProtoReflect()), nil
	}
	d, err := timespan.Parse(text)
	if err != nil {
		return empty, source.At(pos, err)
	}
	return protoreflect.ValueOfMessage(durationpb.New(d).ProtoReflect()), nil
}

// enumWords spells REACTION_PAUSE as pause, at the index of its number.
func enumWords(enum protoreflect.EnumDescriptor) (words []string) {
	for i := range enum.Values().Len() {
		_, word, _ := strings.Cut(string(enum.Values().Get(i).Name()), "_")
		words = append(words, strings.ToLower(word))
	}
	return words
}
