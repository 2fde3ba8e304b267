package actions

import (
	"strings"

	"github.com/musterfleet/muster/proto/value"
)

// IncludedNames lists the variables that include_vars would set, as far as its written arguments tell.
// It passes over what cannot be read: the task reports that, if it ever runs.
func IncludedNames(written *value.Map, find func(name string) (string, error), versions Versions) []string {
	if name, given := written.Get("name"); given && name.Kind() == value.KindText {
		return []string{value.String(name)}
	}
	for _, v := range written.All() {
		if v.Kind() == value.KindOpaque {
			return nil
		}
	}
	args, err := value.Decode[includeVarsArgs]("include_vars", written, nil)
	if err != nil || args.File+args.Dir == "" {
		return nil
	}
	path, err := find(strings.TrimSpace(args.File + args.Dir))
	if err != nil {
		return nil
	}
	paths := []string{path}
	if args.Dir != "" {
		paths, _ = args.list(path)
	}
	var included IncludedVars
	for _, path := range paths {
		if version, err := versions.Remember(path); err == nil {
			included.Files = append(included.Files, version)
		}
	}
	variables, _ := included.Read(versions)
	return variables.Names()
}
