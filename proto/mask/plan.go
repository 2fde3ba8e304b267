package mask

import (
	"sync"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	valuev1 "github.com/musterfleet/muster/proto/muster/value/v1"
)

// plan lists the fields of one type of message that masking has to visit.
type plan struct {
	secrets, display []protoreflect.FieldDescriptor
	chunks, keys     []protoreflect.FieldDescriptor
	end              protoreflect.FieldDescriptor
	nested           []nestedPlan
	// announces and shows say whether there are secrets, or fields to mask, at any depth.
	announces, shows bool
}

type nestedPlan struct {
	field protoreflect.FieldDescriptor
	plan  *plan
}

// plans maps a message descriptor to its *plan.
var plans sync.Map

func planFor(message protoreflect.MessageDescriptor) *plan {
	known, found := plans.Load(message)
	if !found {
		known, _ = plans.LoadOrStore(message, newPlan(message, map[protoreflect.FullName]*plan{}))
	}
	return known.(*plan)
}

func newPlan(message protoreflect.MessageDescriptor, made map[protoreflect.FullName]*plan) *plan {
	if p := made[message.FullName()]; p != nil {
		return p
	}
	// Until it is finished, a message that contains itself must expect anything in there.
	p := &plan{announces: true, shows: true}
	made[message.FullName()] = p
	announces, shows := false, false
	for i := range message.Fields().Len() {
		field := message.Fields().Get(i)
		kind, role := optionsOf(field)
		switch inner := elementOf(field).Message(); {
		case role == valuev1.Role_ROLE_SECRETS:
			p.secrets = append(p.secrets, field)
			announces = true
		case role == valuev1.Role_ROLE_CHUNK_KEY:
			p.keys = append(p.keys, field)
		case role == valuev1.Role_ROLE_CHUNK_END:
			p.end = field
		case kind == valuev1.Kind_KIND_DATA:
		case role == valuev1.Role_ROLE_CHUNK:
			p.chunks = append(p.chunks, field)
			shows = true
		case inner != nil && !isValue(inner):
			if sub := newPlan(inner, made); sub.announces || sub.shows {
				p.nested = append(p.nested, nestedPlan{field, sub})
				announces = announces || sub.announces
				shows = shows || sub.shows
			}
		case kind == valuev1.Kind_KIND_DISPLAY:
			p.display = append(p.display, field)
			shows = true
		}
	}
	p.announces, p.shows = announces, shows
	return p
}

func optionsOf(field protoreflect.FieldDescriptor) (valuev1.Kind, valuev1.Role) {
	options := field.Options()
	return proto.GetExtension(options, valuev1.E_Kind).(valuev1.Kind), proto.GetExtension(options,
		valuev1.E_Role).(valuev1.Role)
}

// elementOf describes what a field holds: for a map, its values.
func elementOf(field protoreflect.FieldDescriptor) protoreflect.FieldDescriptor {
	if field.IsMap() {
		return field.MapValue()
	}
	return field
}

// isValue reports whether message is Value or one of its parts.
func isValue(message protoreflect.MessageDescriptor) bool {
	return message.ParentFile() == valuev1.File_muster_value_v1_value_proto
}

// each calls visit with what a field holds: its value, or the items of its list or map.
func each(m protoreflect.Message, field protoreflect.FieldDescriptor, visit func(protoreflect.Value) error) error {
	if !m.Has(field) {
		return nil
	}
	var err error
	switch held := m.Get(field); {
	case field.IsList():
		for i := 0; i < held.List().Len() && err == nil; i++ {
			err = visit(held.List().Get(i))
		}
	case field.IsMap():
		for _, key := range keysOf(held.Map()) {
			if err = visit(held.Map().Get(key)); err != nil {
				break
			}
		}
	default:
		err = visit(held)
	}
	return err
}

func keysOf(m protoreflect.Map) []protoreflect.MapKey {
	var keys []protoreflect.MapKey
	for key := range m.Range {
		keys = append(keys, key)
	}
	return keys
}
