package config

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/compile/project"
	"github.com/musterfleet/muster/proto/value"
)

// field ties a setting to the place where it is kept.
type field struct {
	// store takes the text, and the directory that relative paths in it start from.
	store func(text, base string) error
	load  func() value.Value
}

func text(into *string, choices ...string) field {
	return field{
		store: func(text, _ string) error {
			*into = text
			if choices != nil && !slices.Contains(choices, text) {
				return fmt.Errorf("must be one of %s", strings.Join(choices, ", "))
			}
			return nil
		},
		load: func() value.Value {
			if *into == "" {
				return value.Null{}
			}
			return value.Text(*into)
		},
	}
}

func typed(typ value.Type, store func(value.Value), load func() value.Value) field {
	return field{load: load, store: func(text, _ string) error {
		v, ok := value.Convert(value.Text(text), typ)
		if !ok {
			return fmt.Errorf("must be %s", typ.Article())
		}
		store(v)
		return nil
	}}
}

func flag(into *bool) field {
	return typed(value.TypeBool, func(v value.Value) { *into = bool(v.(value.Bool)) },
		func() value.Value { return value.Bool(*into) })
}

// unless is flag for a setting that is on by default, kept as its opposite.
func unless(into *bool) field {
	return typed(value.TypeBool, func(v value.Value) { *into = !bool(v.(value.Bool)) },
		func() value.Value { return value.Bool(!*into) })
}

func number(into *int) field {
	return typed(value.TypeInt, func(v value.Value) { *into = int(v.(value.Int)) },
		func() value.Value { return value.Int(*into) })
}

func absolute(path, base string) string {
	return project.SearchPath{base}.Candidates("", os.ExpandEnv(path))[0]
}

func path(into *string) field {
	return field{load: text(into).load, store: func(text, base string) error {
		*into = absolute(text, base)
		return nil
	}}
}

func list(into *[]string, separator string, paths bool) field {
	return field{load: func() value.Value { return value.Texts(*into) }, store: func(text, base string) error {
		*into = nil
		for item := range strings.SplitSeq(text, separator) {
			item = strings.TrimSpace(item)
			if item != "" && paths {
				*into = append(*into, absolute(item, base))
			} else if item != "" {
				*into = append(*into, item)
			}
		}
		return nil
	}}
}
