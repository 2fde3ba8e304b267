// Package returns makes and documents the return values of modules.
package returns

import (
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
)

// Texts makes a map of names and texts in turn.
func Texts(pairs ...string) *value.Map {
	m := value.NewMap(len(pairs) / 2)
	for i := 0; i < len(pairs); i += 2 {
		m.Set(pairs[i], value.Text(pairs[i+1]))
	}
	return m
}

// Doc documents one return value.
func Doc(name string, typ value.Type, doc string) module.Return {
	return module.Return{Name: name, Type: typ, Doc: doc}
}

// Text documents one return value that is text.
func Text(name, doc string) module.Return { return Doc(name, value.TypeText, doc) }
