// Package feature lets sdktest and the bundled plugin see inside an
// sdk.Feature, without making that part of the SDK.
package feature

import "github.com/musterfleet/muster/proto/action"

// Feature adds one thing to a plugin.
type Feature struct{ add func(*action.Plugin) }

// New makes a feature.
func New(add func(*action.Plugin)) Feature { return Feature{add} }

// Assemble makes a plugin of features.
func Assemble[F ~struct{ add func(*action.Plugin) }](name string, features ...F) action.Plugin {
	plugin := action.Plugin{Name: name}
	for _, f := range features {
		Feature(f).add(&plugin)
	}
	return plugin
}
