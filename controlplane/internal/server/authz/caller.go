// Package authz says who is calling the server, and what they may do.
//
// The [Guard] admits a call only if its method has a row in policy.go, and
// before any of its messages is read. A handler then finds who is calling with
// [CallerOf], and writes what it changed to the audit trail with [Trail.Record].
// A handler's error reaches the client only if it is a gRPC status.
package authz

import (
	"context"
	"crypto/x509"
	"fmt"
	"slices"
)

// Role is what a caller may do. Of the three that an API token can have, each includes those before it.
type Role string

// The roles.
const (
	Viewer   Role = "viewer"
	Operator Role = "operator"
	Admin    Role = "admin"
	// Joiner holds a join token.
	Joiner Role = "joiner"
	// Node holds a node's certificate.
	Node Role = "node"
	// Replica is another server of the same installation.
	Replica Role = "replica"
)

func (r Role) rank() int { return slices.Index([]Role{Viewer, Operator, Admin}, r) }

// Includes reports whether r may do all that other may.
func (r Role) Includes(other Role) bool {
	return r == other && r != "" || other.rank() >= 0 && r.rank() > other.rank()
}

// ParseRole takes the name of a role that a token or an account can have.
func ParseRole(name string) (Role, error) {
	if role := Role(name); role.rank() >= 0 {
		return role, nil
	}
	return "", fmt.Errorf("there is no role %q; use viewer, operator or admin", name)
}

// UserPrefix begins the name of a caller who has signed in.
const UserPrefix = "user:"

// Caller is who made a call.
type Caller struct {
	// Name is an API token's name, a join token's id, a node's name, or such as user:NAME.
	Name string
	// Role is the one in Team, the team in which they act. Without a team they act on the whole server.
	Role Role
	Team string
	// serverRole is what they may do outside Team.
	serverRole Role
	// Federated is set for a user of OpenID Connect, and Groups are those that it gave them.
	Federated bool
	Groups    []string
	// Address is the IP address that the call came from.
	Address string
	// Certificate is set for a node and for a replica.
	Certificate *x509.Certificate
}

// actor keeps the names of tokens apart from all others: theirs hold no colon.
func (c Caller) actor() string {
	switch c.Role {
	case Viewer, Operator, Admin:
		return c.Name
	case Joiner, Node, Replica:
		return string(c.Role) + ":" + c.Name
	}
	return "muster:server"
}

type callerKey struct{}

// WithCaller returns a context in which work is done in a caller's name.
func WithCaller(ctx context.Context, caller Caller) context.Context {
	return context.WithValue(ctx, callerKey{}, caller)
}

// CallerOf returns the zero Caller, who may do nothing, for the server's own work.
func CallerOf(ctx context.Context) Caller {
	caller, _ := ctx.Value(callerKey{}).(Caller)
	return caller
}
