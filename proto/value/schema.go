package value

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// Type is the type of an argument, under the name that playbook authors know.
type Type string

// The types of argument.
const (
	TypeText  Type = "str"
	TypePath  Type = "path"
	TypeBool  Type = "bool"
	TypeInt   Type = "int"
	TypeFloat Type = "float"
	TypeList  Type = "list"
	TypeMap   Type = "dict"
	TypeRaw   Type = "raw"
)

// Schema describes the arguments of a module or an action. [SchemaOf] derives
// it from a struct whose fields carry these tags:
//
//	arg:"name,option,…"  options: required, secret, path (expands ~ and $NAME on
//	                     the node), freeform (takes a task's bare text)
//	arg:",rest"          a *Map that takes every argument not named
//	of:"copy"            beside rest: the rest are the arguments of that module or action
//	alias:"dest,name"
//	default:"present"
//	choices:"present,absent"
//	exclusive:"source"   at most one field of each named group may be given
//	doc:"One sentence."
//
// A field is a string, bool, int, int64, float64, slice, map with string keys,
// struct, [Value], [List], [*Map] or [Unmarshaler], or a pointer to one, which
// stays nil when the argument is absent. Embedded structs add their fields.
type Schema struct {
	Fields []Field
	// Open accepts arguments that Fields does not name.
	Open bool
	// Of names the module or action whose arguments those are, if any.
	Of string
}

// Field describes one argument.
type Field struct {
	Name    string
	Aliases []string
	Type    Type
	// Elements is the type of a list's items or a map's values.
	Elements Type
	// Options describes a map, or each item of a list of maps.
	Options                    *Schema
	Required, Secret, FreeForm bool
	// Default is spelled as in a playbook; empty means none.
	Default   string
	Choices   []string
	Exclusive []string
	Doc       string

	index []int
	// secretIf, as NAME=VALUE, makes it a secret when another argument has that value. Only built-in modules have it.
	secretIf string
}

// Unmarshaler is an argument type that reads itself from any value.
type Unmarshaler interface{ UnmarshalValue(Value) error }

// SchemaOf describes the struct T. It panics on a struct that breaks the rules
// of [Schema], which is a fault in the program.
func SchemaOf[T any]() *Schema { return layoutOf(reflect.TypeFor[T]()).schema }

// Field finds an argument by its name or an alias.
func (s *Schema) Field(name string) (*Field, bool) {
	for i := range s.Fields {
		if f := &s.Fields[i]; f.Name == name || slices.Contains(f.Aliases, name) {
			return f, true
		}
	}
	return nil, false
}

// Names lists every name and alias.
func (s *Schema) Names() []string {
	var names []string
	for _, f := range s.Fields {
		names = append(append(names, f.Name), f.Aliases...)
	}
	return names
}

// Including returns s with the fields of the schema that [Schema.Of] names.
func (s *Schema) Including(other *Schema) *Schema {
	merged := &Schema{Fields: slices.Clone(s.Fields), Open: other.Open}
	for _, f := range other.Fields {
		if _, taken := s.Field(f.Name); !taken {
			merged.Fields = append(merged.Fields, f)
		}
	}
	return merged
}

func describe(t reflect.Type) *layout {
	if t.Kind() != reflect.Struct {
		panic(fmt.Sprintf("arguments must be a struct, and %s is not", t))
	}
	l := &layout{schema: &Schema{}}
	for _, sf := range reflect.VisibleFields(t) {
		tag, tagged := sf.Tag.Lookup("arg")
		if !tagged {
			continue
		}
		if !sf.IsExported() {
			panic(fmt.Sprintf("%s.%s has an arg tag, so it must be exported", t, sf.Name))
		}
		if tag == ",rest" && sf.Type == reflect.TypeFor[*Map]() {
			l.rest = sf.Index
			l.schema.Open = true
			l.schema.Of = sf.Tag.Get("of")
			continue
		}
		l.schema.Fields = append(l.schema.Fields, describeField(sf, strings.Split(tag, ",")))
	}
	return l
}

func describeField(sf reflect.StructField, words []string) Field {
	list := func(key string) []string {
		if tag := sf.Tag.Get(key); tag != "" {
			return strings.Split(tag, ",")
		}
		return nil
	}
	f := Field{
		Name: words[0], Aliases: list("alias"), Default: sf.Tag.Get("default"), Choices: list("choices"),
		Exclusive: list("exclusive"), Doc: sf.Tag.Get("doc"), index: sf.Index, secretIf: sf.Tag.Get("secretif"),
	}
	f.Type, f.Elements, f.Options = typeOf(sf.Type)
	for _, word := range words[1:] {
		switch {
		case word == "required":
			f.Required = true
		case word == "secret":
			f.Secret = true
		case word == "freeform":
			f.FreeForm = true
		case word == "path" && f.Type == TypeText:
			f.Type = TypePath
		case word == "path" && f.Elements == TypeText:
			f.Elements = TypePath
		default:
			panic(fmt.Sprintf("field %s: the arg tag has no option %q for a %s", sf.Name, word, sf.Type))
		}
	}
	if f.Name == "" {
		panic(fmt.Sprintf("field %s: the arg tag lacks a name", sf.Name))
	}
	return f
}

func typeOf(t reflect.Type) (typ, elements Type, options *Schema) {
	switch {
	case t == reflect.TypeFor[*Map]():
		return TypeMap, TypeRaw, nil
	case t == reflect.TypeFor[Value](), reflect.PointerTo(t).Implements(reflect.TypeFor[Unmarshaler]()):
		return TypeRaw, "", nil
	}
	switch t.Kind() {
	case reflect.Pointer:
		return typeOf(t.Elem())
	case reflect.String:
		return TypeText, "", nil
	case reflect.Bool:
		return TypeBool, "", nil
	case reflect.Int, reflect.Int64:
		return TypeInt, "", nil
	case reflect.Float64:
		return TypeFloat, "", nil
	case reflect.Struct:
		return TypeMap, "", layoutOf(t).schema
	case reflect.Slice:
		elements, _, options = typeOf(t.Elem())
		return TypeList, elements, options
	case reflect.Map:
		elements, _, options = typeOf(t.Elem())
		if t.Key().Kind() == reflect.String && options == nil {
			return TypeMap, elements, nil
		}
	}
	panic(fmt.Sprintf("an argument cannot be a %s", t))
}
