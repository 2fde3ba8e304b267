package task

import (
	"slices"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/engine/transport"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/proto/ansiblename"
)

// CheckConnection returns the error for a kind of connection that muster lacks.
func CheckConnection(name string, pos source.Pos) *source.Error {
	if transport.Supported(name) {
		return nil
	}
	return source.Errorf(pos, "the connection %q is not supported", name).
		WithHint("use one of " + strings.Join(transport.Names(), ", ") +
			", or enrol the node; leave the hosts that need it to Ansible, with --limit")
}

// CheckBecomeMethod returns the error for a become method that muster lacks.
func CheckBecomeMethod(name string, pos source.Pos) *source.Error {
	if slices.Contains([]string{"", "sudo", "su", "doas"}, becomeMethodName(name)) {
		return nil
	}
	return source.Errorf(pos, "the become method %q is not supported", name).WithHint("use sudo, su or doas")
}

func becomeMethodName(name string) string {
	return ansiblename.Short(strings.TrimPrefix(name, "community.general."))
}
