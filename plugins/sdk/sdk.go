// Package sdk is for writing muster plugins: actions, which run on the control
// plane for a task; modules, which run on a node; and filters, tests and lookups.
//
//	func main() { sdk.Serve("acme.tools", sdk.NewAction("banner", banner)) }
//
// One process serves every host, so a plugin's functions run concurrently.
//
// # Arguments
//
// Each takes its arguments as a struct, whose tags give validation and documentation:
//
//	arg:"name,option,…"  options: required; secret (masked in all output); freeform
//	                     (takes a task's bare text); path (a module expands ~ and $NAME)
//	arg:",rest"          a *Map that takes every argument not named
//	of:"copy"            beside rest: those are the arguments of that built-in module
//	alias:"dest,name"
//	default:"present"
//	choices:"present,absent"
//	exclusive:"source"   at most one field of each named group may be given
//	doc:"One sentence."
//
// A field is a string, bool, int, int64, float64, slice, map with string keys,
// tagged struct, [Value] or [*Map], or a pointer to one, which stays nil when
// the argument is absent.
package sdk

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/musterfleet/muster/plugins/internal/feature"
	"github.com/musterfleet/muster/proto/action"
	"github.com/musterfleet/muster/proto/action/serve"
	"github.com/musterfleet/muster/proto/module"
)

// Feature is one thing that a plugin offers. [NewAction], [NewModule],
// [NewFilter], [NewTest] and [NewLookup] make them.
type Feature feature.Feature

// Serve is a plugin's whole main function. The name is namespace.name, as in
// its manifest. Serve returns when muster has no more use for the process.
func Serve(name string, features ...Feature) {
	plugin := feature.Assemble(name, features...)
	switch {
	case len(os.Args) > 1 && os.Args[1] == module.ProgramCommand:
		if err := serveModule(plugin); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
	case os.Getenv(action.CookieName) != action.CookieValue:
		fmt.Fprintf(os.Stderr, "%s is a muster plugin, and only muster runs it. Try: muster plugin check .\n", name)
		os.Exit(1)
	default:
		serve.Plugin(plugin)
	}
}

func serveModule(plugin action.Plugin) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	return module.ServeProgram(ctx, plugin.Modules)
}
