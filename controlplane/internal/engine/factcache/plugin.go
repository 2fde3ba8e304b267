package factcache

import "github.com/musterfleet/muster/proto/value"

// Store is a cache plugin. Storing no facts forgets the host.
type Store interface {
	Get(host string) (*value.Map, error)
	Set(host string, facts *value.Map) error
}

// Plugin is a cache in a plugin, which gets no secret in the clear.
type Plugin struct {
	Store Store
	Sealer
	// Warn is told of facts that could not be read. They are gathered again.
	Warn func(message string)
}

// Load returns nil for facts that are missing or stale.
func (c Plugin) Load(host string) *value.Map {
	facts, err := c.Store.Get(host)
	if err != nil {
		c.Warn(err.Error())
	}
	return c.unseal(facts)
}

// Save replaces a host's facts. With none, it forgets the host.
func (c Plugin) Save(host string, facts *value.Map) error {
	sealed, err := c.seal(facts)
	if err != nil {
		return err
	}
	return c.Store.Set(host, sealed)
}
