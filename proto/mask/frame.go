package mask

import (
	"fmt"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	valuev1 "github.com/musterfleet/muster/proto/muster/value/v1"
	"github.com/musterfleet/muster/proto/value"
)

// The limits on one stream.
const (
	maxPeerSecrets     = 100_000
	maxPeerSecretBytes = 16 << 20
	maxOpenTexts       = 1 << 15
)

// direction masks the frames that go one way on one stream.
type direction struct {
	set      *Set
	fromPeer bool
	// secrets and secretBytes count what the peer has added to the set.
	secrets, secretBytes int
	// open holds the chunked texts that have not ended.
	open map[string]*stream
}

// mask registers the secrets of a frame, then masks its display fields in place.
func (d *direction) mask(frame any) error {
	message, ok := frame.(proto.Message)
	if !ok {
		return status.Errorf(codes.Internal, "cannot mask a %T: it is not a protobuf message", frame)
	}
	m := message.ProtoReflect()
	p := planFor(m.Descriptor())
	if err := d.learn(m, p); err != nil {
		return err
	}
	return d.hide(m, p)
}

func (d *direction) learn(m protoreflect.Message, p *plan) error {
	for _, field := range p.secrets {
		err := each(m, field, func(v protoreflect.Value) error { return d.register(textOf(field, v)) })
		if err != nil {
			return err
		}
	}
	for _, n := range p.nested {
		if !n.plan.announces {
			continue
		}
		err := each(m, n.field, func(v protoreflect.Value) error { return d.learn(v.Message(), n.plan) })
		if err != nil {
			return err
		}
	}
	return nil
}

func (d *direction) register(secret string) error {
	if whole, _ := d.set.lookup(strings.TrimSpace(secret)); d.fromPeer && !whole {
		d.secrets++
		d.secretBytes += len(secret)
		if d.secrets > maxPeerSecrets || d.secretBytes > maxPeerSecretBytes {
			return status.Errorf(codes.ResourceExhausted,
				"the peer announced more than the limit of %d secrets or %d MiB of them", maxPeerSecrets,
				maxPeerSecretBytes>>20)
		}
	}
	d.set.Adopt(secret)
	return nil
}

func (d *direction) hide(m protoreflect.Message, p *plan) error {
	for _, field := range p.display {
		if m.Has(field) {
			d.set.hideField(m, field)
		}
	}
	for _, field := range p.chunks {
		if err := d.hideChunk(m, p, field); err != nil {
			return err
		}
	}
	for _, n := range p.nested {
		if !n.plan.shows {
			continue
		}
		err := each(m, n.field, func(v protoreflect.Value) error { return d.hide(v.Message(), n.plan) })
		if err != nil {
			return err
		}
	}
	return nil
}

func (d *direction) hideChunk(m protoreflect.Message, p *plan, field protoreflect.FieldDescriptor) error {
	chunk := textOf(field, m.Get(field))
	key := []byte(field.FullName())
	for _, part := range p.keys {
		key = fmt.Appendf(key, " %q", m.Get(part).String())
	}
	more := p.end == nil || !m.Get(p.end).Bool()
	text := d.open[string(key)]
	if text == nil {
		text = &stream{set: d.set}
	}
	switch {
	case !more:
		delete(d.open, string(key))
	case d.open == nil:
		d.open = map[string]*stream{string(key): text}
	default:
		d.open[string(key)] = text
	}
	if len(d.open) > maxOpenTexts {
		return status.Errorf(codes.ResourceExhausted, "more than the limit of %d outputs are open on one stream",
			maxOpenTexts)
	}
	chunk = string(text.append(nil, text.tail+chunk, more))
	if chunk != "" || m.Has(field) {
		m.Set(field, fieldValue(field, chunk))
	}
	return nil
}

func (s *Set) hideField(m protoreflect.Message, field protoreflect.FieldDescriptor) {
	switch held := m.Get(field); {
	case field.IsList():
		for i := range held.List().Len() {
			if hidden, changed := s.hideElement(field, held.List().Get(i)); changed {
				held.List().Set(i, hidden)
			}
		}
	case field.IsMap():
		for _, key := range keysOf(held.Map()) {
			item, _ := s.hideElement(field.MapValue(), held.Map().Get(key))
			hiddenKey, _ := s.hideElement(field.MapKey(), key.Value())
			held.Map().Clear(key)
			held.Map().Set(hiddenKey.MapKey(), item)
		}
	default:
		if hidden, changed := s.hideElement(field, held); changed {
			m.Set(field, hidden)
		}
	}
}

// hideElement makes a new value rather than changing v, whose bytes a data field may share.
func (s *Set) hideElement(field protoreflect.FieldDescriptor, v protoreflect.Value) (protoreflect.Value, bool) {
	switch field.Kind() {
	case protoreflect.StringKind:
		if hidden := validUTF8(s.Hide(v.String())); hidden != v.String() {
			return protoreflect.ValueOfString(hidden), true
		}
	case protoreflect.BytesKind:
		if hidden, changed := s.hideValue(value.Bytes(v.Bytes())); changed {
			return protoreflect.ValueOfBytes(hidden.(value.Bytes)), true
		}
	case protoreflect.MessageKind:
		if hidden := s.hideWireValue(v.Message()); hidden != nil {
			return protoreflect.ValueOfMessage(hidden.ProtoReflect()), true
		}
	}
	return v, false
}

// hideWireValue returns nil when there is nothing to hide.
func (s *Set) hideWireValue(m protoreflect.Message) proto.Message {
	switch wire := m.Interface().(type) {
	case *valuev1.Value:
		if hidden, changed := s.hideValue(value.FromProto(wire)); changed {
			return value.ToProto(hidden)
		}
	case *valuev1.Map:
		if hidden, changed := s.hideValue(value.MapFromProto(wire)); changed {
			return value.ToProto(hidden).GetMap()
		}
	case *valuev1.List:
		if hidden, changed := s.hideValue(
			value.FromProto(&valuev1.Value{Of: &valuev1.Value_List{List: wire}})); changed {
			return value.ToProto(hidden).GetList()
		}
	default:
		return m.New().Interface() // What cannot be masked is not shown.
	}
	return nil
}

func textOf(field protoreflect.FieldDescriptor, v protoreflect.Value) string {
	if field.Kind() == protoreflect.BytesKind {
		return string(v.Bytes())
	}
	return v.String()
}

func fieldValue(field protoreflect.FieldDescriptor, text string) protoreflect.Value {
	if field.Kind() == protoreflect.BytesKind {
		return protoreflect.ValueOfBytes([]byte(text))
	}
	return protoreflect.ValueOfString(validUTF8(text))
}

// validUTF8 mends text for a string field: protobuf refuses any other.
func validUTF8(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }

// Marshal encodes a message that is to travel inside a frame, where no interceptor sees it, and masks it as one would.
func (s *Set) Marshal(message proto.Message) ([]byte, error) {
	out := direction{set: s}
	if err := out.mask(message); err != nil {
		return nil, err
	}
	return proto.Marshal(message)
}

// Unmarshal is the other end of [Set.Marshal].
func (s *Set) Unmarshal(encoded []byte, into proto.Message) error {
	if err := proto.Unmarshal(encoded, into); err != nil {
		return err
	}
	in := direction{set: s, fromPeer: true}
	return in.mask(into)
}
