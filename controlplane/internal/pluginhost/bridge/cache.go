package bridge

import (
	"context"
	"fmt"

	"github.com/musterfleet/muster/proto/value"
)

// FactCache is a cache plugin.
type FactCache struct {
	bridge *Bridge
	name   string
}

// OpenFactCache fails if the plugin is missing, or its settings are wrong.
func (b *Bridge) OpenFactCache(ctx context.Context, name string) (*FactCache, error) {
	plugin, err := b.needPlugin("cache", name)
	if err != nil {
		return nil, fmt.Errorf("fact_caching: %w", err)
	}
	cache := &FactCache{bridge: b, name: plugin.name}
	_, err = cache.run(ctx, value.NewMap(1).Set("host", value.Null{}))
	return cache, err
}

func (c *FactCache) run(ctx context.Context, details *value.Map) (*value.Map, error) {
	talk := c.bridge.converse(nil)
	wire, err := talk.run(ctx, "cache", c.name, details)
	if err != nil {
		return nil, fmt.Errorf("the fact cache %s failed: %w", c.name, err)
	}
	if value.IsNull(wire) {
		return nil, nil
	}
	return talk.data(talk.decode(wire))
}

// Get returns nil for a host whose facts are missing or stale.
func (c *FactCache) Get(host string) (*value.Map, error) {
	return c.run(context.Background(), value.NewMap(1).Set("host", value.Text(host)))
}

// Set replaces a host's facts. With none, it forgets the host.
func (c *FactCache) Set(host string, facts *value.Map) error {
	details := value.NewMap(2).Set("host", value.Text(host)).Set("facts", untrusted(facts.Clone()))
	_, err := c.run(context.Background(), details)
	return err
}
