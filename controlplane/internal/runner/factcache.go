package runner

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/musterfleet/muster/controlplane/internal/engine/factcache"
	"github.com/musterfleet/muster/proto/value"
)

// OpenFactCache keeps facts between runs, if the settings ask for that.
func (s *Session) OpenFactCache(ctx context.Context) error {
	r := &s.request
	settings := r.Settings.FactCache
	sealer := factcache.Sealer{Secrets: r.Secrets, Keyring: r.Keyring}
	switch {
	case settings.InMemory():
	case !settings.InFiles():
		store, err := s.bridge.OpenFactCache(ctx, settings.Kind)
		if err != nil {
			return err
		}
		r.FactCache = factcache.Plugin{Store: store, Sealer: sealer, Warn: s.warn}
	case settings.Dir == "":
		return errors.New("fact_caching = jsonfile needs a directory; name one as fact_caching_connection")
	default:
		r.FactCache = factcache.Files{
			Dir:      settings.Dir,
			Prefix:   settings.Prefix,
			Lifetime: time.Duration(settings.Seconds) * time.Second,
			Sealer:   sealer,
		}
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
