package value

import (
	"math/big"
	"unicode/utf8"

	valuev1 "github.com/musterfleet/muster/proto/muster/value/v1"
)

// ToProto returns v as it travels between processes. An opaque value goes as its [String],
// and text goes without its mark.
func ToProto(v Value) *valuev1.Value { return toProtoIn(&valuev1.Value{}, v) }

func toProtoIn(out *valuev1.Value, v Value) *valuev1.Value {
	switch v := v.(type) {
	case nil, Null:
	case Bool:
		out.Of = &valuev1.Value_Flag{Flag: bool(v)}
	case Int:
		out.Of = &valuev1.Value_Integer{Integer: int64(v)}
	case BigInt:
		out.Of = &valuev1.Value_BigInteger{BigInteger: v.Int.String()}
	case Float:
		out.Of = &valuev1.Value_Real{Real: float64(v)}
	case Bytes:
		out.Of = &valuev1.Value_Binary{Binary: v}
	case List:
		items := make([]*valuev1.Value, len(v))
		block := make([]valuev1.Value, len(v))
		for i, item := range v {
			items[i] = toProtoIn(&block[i], item)
		}
		out.Of = &valuev1.Value_List{List: &valuev1.List{Items: items}}
	case *Map:
		out.Of = &valuev1.Value_Map{Map: MapToProto(v)}
	default:
		out.Of = &valuev1.Value_Text{Text: []byte(String(v))}
	}
	return out
}

// MapToProto is [ToProto] for a map.
func MapToProto(m *Map) *valuev1.Map {
	entries := make([]*valuev1.Entry, m.Len())
	block := make([]struct {
		entry valuev1.Entry
		value valuev1.Value
	}, m.Len())
	for i, e := range m.Entries() {
		entries[i] = &block[i].entry
		entries[i].Value = toProtoIn(&block[i].value, e.Value)
		if name, ok := AsText(e.Key); ok && utf8.ValidString(string(name)) {
			entries[i].Name = string(name)
		} else {
			entries[i].Key = ToProto(e.Key)
		}
	}
	return &valuev1.Map{Entries: entries}
}

// FromProto is the inverse of [ToProto].
func FromProto(v *valuev1.Value) Value {
	switch of := v.GetOf().(type) {
	case *valuev1.Value_Flag:
		return Bool(of.Flag)
	case *valuev1.Value_Integer:
		return Int(of.Integer)
	case *valuev1.Value_BigInteger:
		if n, ok := new(big.Int).SetString(of.BigInteger, 10); ok {
			return FromBig(n)
		}
		return Text(of.BigInteger)
	case *valuev1.Value_Real:
		return Float(of.Real)
	case *valuev1.Value_Text:
		return Text(of.Text)
	case *valuev1.Value_Binary:
		return Bytes(of.Binary)
	case *valuev1.Value_List:
		list := make(List, len(of.List.GetItems()))
		for i, item := range of.List.GetItems() {
			list[i] = FromProto(item)
		}
		return list
	case *valuev1.Value_Map:
		return MapFromProto(of.Map)
	}
	return Null{}
}

// MapFromProto is [FromProto] for a map. It never returns nil.
func MapFromProto(m *valuev1.Map) *Map {
	out := NewMap(len(m.GetEntries()))
	for _, e := range m.GetEntries() {
		if e.GetKey() != nil {
			out.Put(FromProto(e.GetKey()), FromProto(e.GetValue()))
		} else {
			out.Set(e.GetName(), FromProto(e.GetValue()))
		}
	}
	return out
}
