package cli

import (
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/musterfleet/muster/controlplane/internal/cli/command"
)

func TestEveryGroupOfCommandsRefusesAnUnknownOne(t *testing.T) {
	var visit func(group *cobra.Command)
	visit = func(group *cobra.Command) {
		if !group.HasSubCommands() {
			return
		}
		for _, child := range group.Commands() {
			visit(child)
		}
		root := rootCommand(&command.App{}, nil)
		root.SetArgs(append(strings.Fields(group.CommandPath())[1:], "misspelt"))
		root.SetOut(io.Discard)
		err := root.Execute()
		if end, _ := errors.AsType[command.Error](err); end.Code != command.ExitUsage {
			t.Errorf("%s misspelt: got %v, want a usage error", group.CommandPath(), err)
		}
	}
	visit(rootCommand(&command.App{}, nil))
}
