package runner

import (
	"cmp"
	"errors"
	"time"

	"github.com/musterfleet/muster/controlplane/internal/engine/factcache"
	"github.com/musterfleet/muster/controlplane/internal/lang/config"
	"github.com/musterfleet/muster/proto/value"
)

// UseFactCache keeps facts between runs, if the settings ask for that. The request must have its secrets and keyring.
func (r *Request) UseFactCache(settings config.FactCache) error {
	if !settings.InFiles() {
		return nil
	}
	if settings.Dir == "" {
		return errors.New("fact_caching = jsonfile needs a directory; name one as fact_caching_connection")
	}
	r.FactCache = factcache.Files{
		Dir:      settings.Dir,
		Prefix:   settings.Prefix,
		Lifetime: time.Duration(settings.Seconds) * time.Second,
		Secrets:  r.Secrets,
		Keyring:  r.Keyring,
	}
	return nil
}

// FlushFacts forgets the cached facts of the inventory's hosts, and of localhost.
func (s *Session) FlushFacts() (err error) {
	cache := s.Engine().Options.FactCache
	if cache == nil {
		return nil
	}
	all, _ := s.Inventory.Groups().Get("all")
	value.EachScalar(value.List{all, value.Text("localhost")}, func(host string) {
		err = cmp.Or(err, cache.Save(host, nil))
	})
	return err
}
