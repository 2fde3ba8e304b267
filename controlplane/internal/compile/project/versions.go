package project

import (
	"crypto/sha256"
	"fmt"
	"sync"

	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/lang/yaml"
	"github.com/musterfleet/muster/proto/value"
)

// Version is a file as it was when a task read it. The run may change or delete
// the file later, and must still read the same when it is resumed.
type Version struct {
	Path   string
	SHA256 [sha256.Size]byte
}

// versions holds the content of every [Version], and what was parsed from it.
type versions struct {
	current cache[string, Version]

	mu       sync.Mutex
	contents map[[sha256.Size]byte][]byte
	parsed   map[Version]*parsedVersion
	// record is told of content that is new to the run.
	record func(content []byte)
}

type parsedVersion struct {
	document  func() (*yaml.Node, error)
	variables func() (*value.Map, error)
}

// RecordVersions starts from the contents that an earlier process has recorded, and has record told of all others.
func (f *Files) RecordVersions(earlier [][]byte, record func(content []byte)) {
	for _, content := range earlier {
		f.versions.add(content)
	}
	f.versions.record = record
}

func (v *versions) add(content []byte) [sha256.Size]byte {
	sum := sha256.Sum256(content)
	v.mu.Lock()
	defer v.mu.Unlock()
	if _, known := v.contents[sum]; known {
		return sum
	}
	if v.contents == nil {
		v.contents = map[[sha256.Size]byte][]byte{}
	}
	v.contents[sum] = content
	// Under the lock, so that nobody can name the version before its content is on record.
	if v.record != nil {
		v.record(content)
	}
	return sum
}

// Remember keeps a file's present content for the rest of the run. A vault stays encrypted.
func (f *Files) Remember(path string) (Version, error) {
	return f.versions.current.get(path, path, func() (Version, error) {
		content, err := source.ReadBytes(path)
		if err != nil {
			return Version{}, err
		}
		return Version{Path: path, SHA256: f.versions.add(content)}, nil
	})
}

// DocumentOf is [Files.Document] for a version.
func (f *Files) DocumentOf(version Version) (*yaml.Node, error) {
	return f.parse(version).document()
}

// VarsOf is [Files.Vars] for a version.
func (f *Files) VarsOf(version Version) (*value.Map, error) { return f.parse(version).variables() }

func (f *Files) parse(version Version) *parsedVersion {
	v := &f.versions
	v.mu.Lock()
	defer v.mu.Unlock()
	if parsed := v.parsed[version]; parsed != nil {
		return parsed
	}
	content, known := v.contents[version.SHA256]
	parsed := &parsedVersion{}
	parsed.document = sync.OnceValues(func() (*yaml.Node, error) {
		if !known {
			return nil, fmt.Errorf("the journal lacks the content of %s", f.Shown(version.Path))
		}
		file, err := f.sourceOf(version.Path, content)
		if err != nil {
			return nil, err
		}
		return yaml.Parse(file)
	})
	parsed.variables = sync.OnceValues(func() (*value.Map, error) {
		root, err := parsed.document()
		if err != nil {
			return nil, err
		}
		return f.variablesIn(version.Path, root)
	})
	if v.parsed == nil {
		v.parsed = map[Version]*parsedVersion{}
	}
	v.parsed[version] = parsed
	return parsed
}
