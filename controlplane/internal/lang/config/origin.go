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
