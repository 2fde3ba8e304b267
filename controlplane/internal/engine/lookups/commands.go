package lookups

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
)

// shell runs a command in the playbook's directory.
func (r request) shell(command string) (string, error) {
	exit, err := new(module.Node).Run(cmp.Or(r.context.Ctx, context.Background()), module.Command{
		Argv: []string{"/bin/sh", "-c", command}, Dir: r.search[len(r.search)-1],
	})
	if err == nil && exit.Code != 0 {
		err = fmt.Errorf("%s exited with %d: %s", command, exit.Code, strings.TrimSpace(string(exit.Stderr)))
	}
	return string(exit.Stdout), err
}

func pipe(r request, _ none) (value.List, error) {
	return r.each(func(command string) (value.List, error) {
		output, err := r.shell(command)
		return value.List{value.Text(strings.TrimRight(output, " \t\r\n"))}, err
	})
}

func lines(r request, _ none) (value.List, error) {
	return r.each(func(command string) (all value.List, err error) {
		output, err := r.shell(command)
		for line := range strings.Lines(output) {
			all = append(all, value.Text(strings.TrimRight(line, "\r\n")))
		}
		return all, err
	})
}
