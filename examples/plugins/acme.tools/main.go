// Command acme.tools is the plugin that docs/plugins.md builds.
package main

import "github.com/musterfleet/muster/plugins/sdk"

func main() {
	sdk.Serve("acme.tools", bannerAction(), pausedAction(), stampAction(), stampModule(), slugFilter(), portTest(),
		credentialLookup())
}
