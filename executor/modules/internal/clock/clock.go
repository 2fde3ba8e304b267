// Package clock tells a node's local time. Go reads the time zone once, but an executor outlives changes to it.
package clock

import (
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/musterfleet/muster/proto/module"
)

// Zone returns the zone that the task's TZ names, or else the one that the node has now. An unknown one is UTC.
func Zone(node *module.Node) *time.Location {
	name, set := node.LookupEnv("TZ")
	if !set {
		name = "/etc/localtime"
	}
	zone, err := load(strings.TrimPrefix(name, ":"))
	if err != nil {
		return time.UTC
	}
	return zone
}

func load(name string) (*time.Location, error) {
	if !filepath.IsAbs(name) {
		return time.LoadLocation(name)
	}
	data, err := os.ReadFile(name)
	if err != nil {
		return nil, err
	}
	return time.LoadLocationFromTZData(name, data)
}

// Now returns the time in [Zone].
func Now(node *module.Node) time.Time { return time.Now().In(Zone(node)) }
