package config

import "cmp"

// Origin says where a setting's value comes from: the path of a file, "env: NAME" or "default".
func (s *Settings) Origin(name string) string { return cmp.Or(s.origins[name], "default") }

func (s *Settings) noteOrigin(name, origin string) {
	if s.origins == nil {
		s.origins = map[string]string{}
	}
	s.origins[name] = origin
}

// noting is a field that also sets given, for a setting whose default differs from the same value written out.
func noting(given *bool, f field) field {
	store := f.store
	f.store = func(text, dir string) error {
		*given = true
		return store(text, dir)
	}
	return f
}
