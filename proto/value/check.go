package value

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/musterfleet/muster/proto/value/suggest"
)

// ArgError is one fault in a set of arguments.
type ArgError struct {
	// Name is the top-level argument as it was written; empty when one is missing.
	Name string
	// Unknown says that the name is at fault, not its value.
	Unknown bool
	Message string
	Hint    string
	// Customary, if set, is how Ansible's modules word the fault. Playbooks match on it.
	Customary string
}

func (e *ArgError) Error() string {
	if e.Hint == "" {
		return e.Message
	}
	return e.Message + "; " + e.Hint
}

// Check holds args against s for the module or action called owner. It returns
// them under their main names, converted to their types and with defaults
// filled in. A null counts as absent. Opaque values are let through, so that
// the literal arguments of a task can be checked before its templates render.
func (s *Schema) Check(owner string, args *Map) (*Map, []*ArgError) {
	var faults []*ArgError
	checked := NewMap(args.Len())
	for _, e := range args.Entries() {
		name := String(e.Key)
		field, known := s.Field(name)
		switch {
		case !known && s.Open:
			checked.Put(e.Key, e.Value)
		case !known:
			faults = append(faults, s.unknown(owner, name))
		case !IsNull(e.Value):
			converted, fault := field.convert(owner, e.Value)
			if fault != nil {
				fault.Name, fault.Unknown = name, false
				faults = append(faults, fault)
			}
			checked.Set(field.Name, converted)
		}
	}
	// A missing argument beside an unknown one is most likely the same slip.
	if !slices.ContainsFunc(faults, func(fault *ArgError) bool { return fault.Unknown }) {
		faults = append(faults, s.checkPresence(owner, checked)...)
	}
	for i := range s.Fields {
		if field := &s.Fields[i]; field.Default != "" && !checked.Has(field.Name) {
			converted, fault := field.convert(owner, Text(field.Default))
			if fault != nil {
				faults = append(faults, fault)
			}
			checked.Set(field.Name, converted)
		}
	}
	return checked, faults
}

func (s *Schema) unknown(owner, name string) *ArgError {
	hint := suggest.Hint(name, s.Names())
	if hint == "" && len(s.Fields) > 0 {
		hint = "it takes " + strings.Join(slices.Sorted(slices.Values(s.Names())), ", ")
	}
	return &ArgError{Name: name, Unknown: true, Message: fmt.Sprintf("%s has no argument %q", owner, name), Hint: hint}
}

func (s *Schema) checkPresence(owner string, args *Map) (faults []*ArgError) {
	var given map[string]string
	for i := range s.Fields {
		field := &s.Fields[i]
		if !field.Required && field.Exclusive == nil {
			continue
		}
		v, present := args.Get(field.Name)
		if !present && field.Required {
			faults = append(faults, &ArgError{
				Message:   fmt.Sprintf("%s needs the argument %q", owner, field.Name),
				Customary: "missing required arguments: " + field.Name,
			})
		}
		if !present || v.Kind() == KindOpaque { // A template may yet be omitted.
			continue
		}
		for _, group := range field.Exclusive {
			if rival, taken := given[group]; taken {
				faults = append(faults, &ArgError{
					Name: field.Name, Unknown: true, Hint: "remove one of them",
					Message:   fmt.Sprintf("%s: %q and %q are mutually exclusive", owner, rival, field.Name),
					Customary: "parameters are mutually exclusive: " + strings.Join(s.members(group), "|"),
				})
			} else if given == nil {
				given = map[string]string{}
			}
			given[group] = field.Name
		}
	}
	return faults
}

// members names the fields of a group that exclude each other.
func (s *Schema) members(group string) (names []string) {
	for _, field := range s.Fields {
		if slices.Contains(field.Exclusive, group) {
			names = append(names, field.Name)
		}
	}
	return names
}

func (f *Field) convert(owner string, v Value) (Value, *ArgError) {
	converted, fault := f.convertOne(owner, f.Type, v)
	if fault != nil {
		return v, fault
	}
	switch items := converted.(type) {
	case List:
		if f.Type != TypeList {
			break
		}
		list := make(List, len(items))
		for i, item := range items {
			list[i], fault = f.convertOne(owner, f.Elements, item)
			if fault != nil {
				return v, fault
			}
		}
		return list, nil
	case *Map:
		if f.Type != TypeMap || f.Options != nil || f.Elements == TypeRaw {
			break
		}
		m := NewMap(items.Len())
		for _, e := range items.Entries() {
			item, fault := f.convertOne(owner, f.Elements, e.Value)
			if fault != nil {
				return v, fault
			}
			m.Put(e.Key, item)
		}
		return m, nil
	}
	return converted, nil
}

func (f *Field) convertOne(owner string, typ Type, v Value) (Value, *ArgError) {
	if v.Kind() == KindOpaque || typ == TypeText && holdsOpaque(v) {
		return v, nil
	}
	converted, ok := Convert(v, typ)
	if !ok {
		return v, &ArgError{Message: fmt.Sprintf("%s: %q must be %s, not %s", owner, f.Name, typ.Article(), f.quote(v))}
	}
	if v.Kind() == KindText && converted.Kind() == KindText {
		converted = v // With its mark.
	}
	if options, isMap := converted.(*Map); isMap && f.Options != nil {
		checked, faults := f.Options.Check(owner+"."+f.Name, options)
		if len(faults) > 0 {
			return v, faults[0]
		}
		return checked, nil
	}
	if f.Choices == nil || typ == TypeList || slices.Contains(f.Choices, String(converted)) {
		return converted, nil
	}
	// YAML turns an unquoted yes into a boolean before it can be a choice.
	if flag, isBool := v.(Bool); isBool {
		for _, choice := range f.Choices {
			if meaning, ok := toBool(Text(choice)); ok && meaning == flag {
				return Text(choice), nil
			}
		}
	}
	return v, &ArgError{
		Message: fmt.Sprintf("%s: %q must be one of %s, not %s", owner, f.Name, strings.Join(f.Choices, ", "),
			f.quote(v)),
		Hint: suggest.Hint(String(converted), f.Choices),
	}
}

func (f *Field) quote(v Value) string {
	if f.Secret || v.Kind() == KindList || v.Kind() == KindMap {
		return v.Kind().String()
	}
	return Repr(v)
}

func holdsOpaque(v Value) bool {
	switch v := v.(type) {
	case List:
		return slices.ContainsFunc(v, holdsOpaque)
	case *Map:
		return slices.ContainsFunc(v.Entries(), func(e Entry) bool { return holdsOpaque(e.Value) })
	}
	return v.Kind() == KindOpaque
}

// EachSecret calls visit with the value of every argument that s marks secret.
func (s *Schema) EachSecret(args *Map, visit func(Value)) {
	for name, v := range args.All() {
		field, known := s.Field(name)
		switch {
		case !known:
		case field.Secret || field.secretIf != "" && s.holds(field.secretIf, args):
			visit(v)
		case field.Options != nil:
			items, isList := v.(List)
			if !isList {
				items = List{v}
			}
			for _, item := range items {
				if options, ok := Convert(item, TypeMap); ok {
					field.Options.EachSecret(options.(*Map), visit)
				}
			}
		}
	}
}

// holds reports whether args meet a condition such as vtype=password.
func (s *Schema) holds(condition string, args *Map) bool {
	name, wanted, _ := strings.Cut(condition, "=")
	field, _ := s.Field(name)
	given, present := args.Get(name)
	if !present || given.Kind() == KindOpaque {
		return false
	}
	given, ok := Convert(given, field.Type)
	meant, _ := Convert(Text(wanted), field.Type)
	return ok && Equal(given, meant)
}

// SometimesSecret reports whether an argument is a secret only beside another, or is that other.
func (s *Schema) SometimesSecret(name string) bool {
	field, known := s.Field(name)
	decides := func(other Field) bool { return strings.HasPrefix(other.secretIf, name+"=") }
	return known && (field.secretIf != "" || slices.ContainsFunc(s.Fields, decides))
}

func joinFaults(faults []*ArgError) error {
	errs := make([]error, len(faults))
	for i, fault := range faults {
		errs[i] = fault
	}
	return errors.Join(errs...)
}
