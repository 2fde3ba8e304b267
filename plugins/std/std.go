// Package std is muster.std, the plugin that comes with muster. Its actions use
// the SDK alone, as anybody's would.
package std

import (
	"github.com/musterfleet/muster/plugins/internal/feature"
	"github.com/musterfleet/muster/plugins/sdk"
	"github.com/musterfleet/muster/proto/action"
)

const name = "muster.std"

// Plugin describes the plugin, and starts nothing.
func Plugin() action.Plugin { return feature.Assemble(name, features()...) }

// Serve makes this process the plugin.
func Serve() { sdk.Serve(name, features()...) }

func features() []sdk.Feature {
	return []sdk.Feature{mergeConfigs(), copyWithAudit(), withRollback(), fetchToken()}
}
