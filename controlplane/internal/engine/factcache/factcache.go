// Package factcache keeps facts between runs, as one JSON file for each host or in a cache plugin.
package factcache

import (
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"github.com/musterfleet/muster/controlplane/internal/compile/project"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/proto/value"
)

// Files is a cache in a directory. Only its owner can read it, and it holds no secret in the clear.
type Files struct {
	Dir, Prefix string
	// Lifetime is how long facts stay fresh; 0 is for ever.
	Lifetime time.Duration
	Sealer
}

func (c Files) path(host string) string {
	return filepath.Join(c.Dir, url.PathEscape(c.Prefix+host)+".json")
}

// Load returns nil for facts that are missing, stale or damaged: they are gathered again.
func (c Files) Load(host string) *value.Map {
	info, err := os.Stat(c.path(host))
	if err != nil || c.Lifetime > 0 && time.Since(info.ModTime()) > c.Lifetime {
		return nil
	}
	data, _ := source.ReadBytes(c.path(host))
	parsed, _ := value.ParseJSON(data)
	facts, _ := parsed.(*value.Map)
	return c.unseal(facts)
}

// Save replaces a host's facts. With none, it forgets the host.
func (c Files) Save(host string, facts *value.Map) error {
	if facts.Len() == 0 {
		if err := os.Remove(c.path(host)); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	}
	if err := os.MkdirAll(c.Dir, 0o700); err != nil {
		return err
	}
	sealed, err := c.seal(facts)
	if err != nil {
		return err
	}
	return project.Replace(c.path(host), value.JSONFormat{}.Append(nil, sealed))
}
