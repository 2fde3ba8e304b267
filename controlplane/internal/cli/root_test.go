package cli

import (
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

func TestEveryGroupOfCommandsRefusesAnUnknownOne(t *testing.T) {
	var visit func(parent *cobra.Command)
	visit = func(parent *cobra.Command) {
		for _, group := range parent.Commands() {
			if !group.HasSubCommands() {
				continue
			}
			visit(group)
			root := (&app{}).rootCommand()
			root.SetArgs(append(strings.Fields(group.CommandPath())[1:], "misspelt"))
			root.SetOut(io.Discard)
			err := root.Execute()
			if end, _ := errors.AsType[exit](err); end.code != exitUsage {
				t.Errorf("%s misspelt: got %v, want a usage error", group.CommandPath(), err)
			}
		}
	}
	visit((&app{}).rootCommand())
}
