package runcmd

import (
	"context"
	"os"
	"slices"
	"strings"

	"github.com/musterfleet/muster/executor/modules/internal/fsattr"
	"github.com/musterfleet/muster/proto/module"
)

// InOwnDomain is [Exec] for a program that must have the executor's rights under SELinux. Policies confine some
// programs, such as ssh-keygen, more tightly when a service starts them than when a login does.
func InOwnDomain(ctx context.Context, node *module.Node, input string, command module.Command) (Result, error) {
	run := func(prefix ...string) (Result, error) {
		prefixed := command
		prefixed.Argv = slices.Concat(prefix, command.Argv)
		prefixed.Stdin = strings.NewReader(input)
		result, err := Exec(ctx, node, prefixed)
		result.Argv = command.Argv
		return result, err
	}
	if !fsattr.SELinuxEnabled() || !Has(node, "runcon") {
		return run()
	}
	own, err := os.ReadFile("/proc/self/attr/current")
	if err != nil {
		return run()
	}
	result, err := run("runcon", strings.TrimRight(string(own), "\x00\n"))
	// These are runcon's own failures. A confined login may be allowed the program only in the program's domain.
	const firstStatus, lastStatus = 125, 127
	if err == nil && result.Code >= firstStatus && result.Code <= lastStatus {
		return run()
	}
	return result, err
}
