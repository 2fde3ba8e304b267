package secretstore

import (
	"errors"
	"slices"
	"strings"
)

// Reference names a secret in a store, or one field of it.
type Reference struct {
	// Path is as `vault kv get` takes it: the mount, then the secret's own path.
	Path  string
	Field string
}

// ParseReference reads PATH or PATH#FIELD.
func ParseReference(text string) (Reference, error) {
	path, field, _ := strings.Cut(text, "#")
	path = strings.Trim(path, "/")
	segments := strings.Split(path, "/")
	isOdd := func(segment string) bool { return segment == "" || segment == "." || segment == ".." }
	if len(segments) < 2 || slices.ContainsFunc(segments, isOdd) || strings.ContainsAny(text, "\r\n") {
		return Reference{}, errors.New(
			"a reference into the store is MOUNT/PATH#FIELD, such as secret/shop/db#password")
	}
	return Reference{Path: path, Field: field}, nil
}

func (r Reference) String() string {
	if r.Field == "" {
		return r.Path
	}
	return r.Path + "#" + r.Field
}
