package bundle

import (
	"errors"
	"strconv"

	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/lang/yaml"
	"github.com/musterfleet/muster/proto/value"
)

// formatVersion is the newest layout of the manifest and the lock file that this muster reads.
const formatVersion = 1

// parseStored reads one of muster's own YAML files, whose layout is numbered
// under versionKey, into the tagged struct T.
func parseStored[T any](file *source.File, what, versionKey string) (stored T, root *yaml.Node, err error) {
	root, err = yaml.Parse(file)
	if err != nil {
		return stored, nil, err
	}
	top := source.Pos{File: file, Line: 1}
	if root.Kind != yaml.Mapping || root.Get(versionKey) == nil {
		return stored, nil, source.Errorf(top, "%s must be a map with %s", what, versionKey).
			WithHint("start it with `" + versionKey + ": 1`")
	}
	// A newer layout is refused before its unknown keys can be.
	numbered := root.Get(versionKey)
	if version, err := strconv.Atoi(numbered.Text); err != nil || version < 1 {
		return stored, nil, source.Errorf(numbered.Pos, "%s must be a whole number from 1", versionKey)
	} else if version > formatVersion {
		return stored, nil, source.Errorf(numbered.Pos, "%s has %s %d, and this muster reads only up to %d", what,
			versionKey, version, formatVersion).
			WithHint("upgrade muster")
	}
	data, _ := yaml.Decoder{}.Value(root).(*value.Map)
	data = data.Clone()
	data.Delete(versionKey)
	_, faults := value.SchemaOf[T]().Check(what, data)
	var errs []error
	for _, fault := range faults {
		pos := top
		for _, pair := range root.Pairs {
			if pair.Key.Text == fault.Name {
				pos = pair.Key.Pos
			}
		}
		errs = append(errs, source.Errorf(pos, "%s", fault.Message).WithHint(fault.Hint))
	}
	if len(errs) > 0 {
		return stored, nil, errors.Join(errs...)
	}
	stored, err = value.Decode[T](what, data, nil)
	if err != nil {
		return stored, nil, source.At(top, err)
	}
	return stored, root, nil
}
