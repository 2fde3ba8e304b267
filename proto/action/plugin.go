package action

import (
	"context"
	"time"

	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
)

// The handshake with a plugin process.
const (
	// ProtocolVersion changes only when old plugins can no longer be served.
	ProtocolVersion = 1
	CookieName      = "MUSTER_PLUGIN"
	CookieValue     = "muster.plugin"
)

const (
	// MaxFrameSize is the most that one request, answer or result may take.
	MaxFrameSize = 256 << 20
	// CleanUpTime is how long a cancelled action may go on.
	CleanUpTime = time.Minute
	// windowSize is fixed because gRPC would otherwise follow each frame with a ping to tune it.
	windowSize = 4 << 20
)

// Plugin is all that one plugin process serves.
type Plugin struct {
	// Name is namespace.name. The names of its parts leave it out.
	Name      string
	Actions   []Action
	Modules   []module.Module
	Functions []Function
}

// Kind tells apart the things that a plugin offers.
type Kind string

// The kinds.
const (
	KindAction Kind = "action"
	KindModule Kind = "module"
	KindFilter Kind = "filter"
	KindTest   Kind = "test"
	KindLookup Kind = "lookup"
)

// Function is a filter, a test or a lookup.
type Function struct {
	Kind   Kind
	Name   string
	Doc    module.Doc
	Schema *value.Schema
	// Run takes the operand, or the list of a lookup's terms.
	Run func(ctx context.Context, scope Scope, input value.Value, args *value.Map) (value.Value, error)
}

// Scope is the part of [Host] that a template can lend to a [Function].
type Scope interface {
	Var(ctx context.Context, name string) (v value.Value, defined bool, err error)
	RegisterSecret(ctx context.Context, secret string) error
	Log(ctx context.Context, level Level, message string) error
}

// Querier is a [Scope] that answers the private questions of muster's own host of Python plugins.
type Querier interface {
	Query(ctx context.Context, question value.Value) (value.Value, error)
}

// Description is what can be known of a plugin without running it.
type Description struct {
	Name   string
	Offers []Offer
}

// Offer describes one thing that a playbook may name.
type Offer struct {
	Kind      Kind
	Name      string
	Doc       module.Doc
	Schema    *value.Schema
	Resumable bool
}

// Describe lists what p offers.
func (p Plugin) Describe() Description {
	d := Description{Name: p.Name}
	for _, a := range p.Actions {
		d.Offers = append(d.Offers, Offer{KindAction, a.Name, a.Doc, a.Schema, a.Resumable})
	}
	for _, m := range p.Modules {
		d.Offers = append(d.Offers, Offer{Kind: KindModule, Name: m.Name, Doc: m.Doc, Schema: m.Schema()})
	}
	for _, f := range p.Functions {
		d.Offers = append(d.Offers, Offer{Kind: f.Kind, Name: f.Name, Doc: f.Doc, Schema: f.Schema})
	}
	return d
}

// Find returns one offer.
func (d Description) Find(kind Kind, name string) (Offer, bool) {
	for _, offer := range d.Offers {
		if offer.Kind == kind && offer.Name == name {
			return offer, true
		}
	}
	return Offer{}, false
}
