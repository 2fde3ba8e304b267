package jmespath

import "github.com/musterfleet/muster/proto/value"

// withheld is a value of a map that must not be used. A query that never touches it has its result all the same.
type withheld interface{ Err() error }

// use returns v, unless it is withheld.
func use(v value.Value) value.Value {
	if w, is := v.(withheld); is {
		panic(problem{w.Err()})
	}
	return v
}

// useEntries is for what depends on which keys a map has.
func useEntries(m *value.Map) *value.Map {
	for _, e := range m.Entries() {
		use(e.Value)
	}
	return m
}

// useAll is for what depends on all of v.
func useAll(v value.Value) value.Value {
	switch v := use(v).(type) {
	case value.List:
		for _, item := range v {
			useAll(item)
		}
	case *value.Map:
		for _, e := range v.Entries() {
			useAll(e.Value)
		}
	}
	return v
}
