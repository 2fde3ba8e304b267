package action

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/musterfleet/muster/proto/module"
	pluginv1 "github.com/musterfleet/muster/proto/muster/plugin/v1"
	"github.com/musterfleet/muster/proto/value"
)

// wireKinds is indexed by pluginv1.OfferKind.
var wireKinds = [...]Kind{1: KindAction, 2: KindModule, 3: KindFilter, 4: KindTest, 5: KindLookup}

func (k Kind) toProto() pluginv1.OfferKind { return pluginv1.OfferKind(slices.Index(wireKinds[:], k)) }

// MarshalBinary gives the bytes of a muster.plugin.v1.Description.
func (d Description) MarshalBinary() ([]byte, error) { return proto.Marshal(d.toProto()) }

// UnmarshalBinary is the inverse of [Description.MarshalBinary].
func (d *Description) UnmarshalBinary(data []byte) error {
	wire := &pluginv1.Description{}
	err := proto.Unmarshal(data, wire)
	*d = descriptionFromProto(wire)
	return err
}

func (d Description) toProto() *pluginv1.Description {
	wire := &pluginv1.Description{Name: d.Name}
	for _, o := range d.Offers {
		offer := &pluginv1.Offer{
			Kind: o.Kind.toProto(), Name: o.Name, Schema: schemaToProto(o.Schema), Resumable: o.Resumable,
			Summary: o.Doc.Summary, Examples: o.Doc.Examples, ReadOnly: o.Doc.ReadOnly,
		}
		for _, r := range o.Doc.Returns {
			offer.Returns = append(offer.Returns, &pluginv1.Return{Name: r.Name, Type: string(r.Type), Doc: r.Doc})
		}
		wire.Offers = append(wire.Offers, offer)
	}
	return wire
}

// descriptionFromProto leaves out the kinds of offer that a later muster added.
func descriptionFromProto(wire *pluginv1.Description) Description {
	d := Description{Name: wire.GetName()}
	for _, o := range wire.GetOffers() {
		if o.GetKind() <= 0 || int(o.GetKind()) >= len(wireKinds) {
			continue
		}
		offer := Offer{
			Kind:      wireKinds[o.GetKind()],
			Name:      o.GetName(),
			Schema:    schemaFromProto(o.GetSchema()),
			Resumable: o.GetResumable(),
			Doc:       module.Doc{Summary: o.GetSummary(), Examples: o.GetExamples(), ReadOnly: o.GetReadOnly()},
		}
		for _, r := range o.GetReturns() {
			offer.Doc.Returns = append(offer.Doc.Returns,
				module.Return{Name: r.GetName(), Type: value.Type(r.GetType()), Doc: r.GetDoc()})
		}
		d.Offers = append(d.Offers, offer)
	}
	return d
}

func schemaToProto(s *value.Schema) *pluginv1.Schema {
	if s == nil {
		return nil
	}
	wire := &pluginv1.Schema{Open: s.Open, Of: s.Of}
	for _, f := range s.Fields {
		wire.Fields = append(wire.Fields, &pluginv1.Field{
			Name:      f.Name,
			Aliases:   f.Aliases,
			Type:      string(f.Type),
			Elements:  string(f.Elements),
			Options:   schemaToProto(f.Options),
			Required:  f.Required,
			Secret:    f.Secret,
			FreeForm:  f.FreeForm,
			Default:   f.Default,
			Choices:   f.Choices,
			Exclusive: f.Exclusive,
			Doc:       f.Doc,
		})
	}
	return wire
}

func schemaFromProto(wire *pluginv1.Schema) *value.Schema {
	s := &value.Schema{Open: wire.GetOpen(), Of: wire.GetOf()}
	for _, f := range wire.GetFields() {
		field := value.Field{
			Name:      f.GetName(),
			Aliases:   f.GetAliases(),
			Type:      value.Type(f.GetType()),
			Elements:  value.Type(f.GetElements()),
			Required:  f.GetRequired(),
			Secret:    f.GetSecret(),
			FreeForm:  f.GetFreeForm(),
			Default:   f.GetDefault(),
			Choices:   f.GetChoices(),
			Exclusive: f.GetExclusive(),
			Doc:       f.GetDoc(),
		}
		if f.GetOptions() != nil {
			field.Options = schemaFromProto(f.GetOptions())
		}
		s.Fields = append(s.Fields, field)
	}
	return s
}

func (r Result) toProto() *pluginv1.Result {
	wire := &pluginv1.Result{
		Changed: r.Changed,
		Failed:  r.Failed,
		Skipped: r.Skipped,
		Message: []byte(r.Message),
		Values:  value.MapToProto(r.Values),
	}
	if r.Facts.Len() > 0 {
		wire.Facts = value.MapToProto(r.Facts)
	}
	return wire
}

func resultFromProto(wire *pluginv1.Result) Result {
	r := Result{
		Changed: wire.GetChanged(), Failed: wire.GetFailed(), Skipped: wire.GetSkipped(),
		Message: string(wire.GetMessage()), Values: value.MapFromProto(wire.GetValues()),
	}
	if wire.GetFacts() != nil {
		r.Facts = value.MapFromProto(wire.GetFacts())
	}
	return r
}
