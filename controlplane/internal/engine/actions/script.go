package actions

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"

	"github.com/musterfleet/muster/controlplane/internal/compile/catalog"
	"github.com/musterfleet/muster/proto/action"
	"github.com/musterfleet/muster/proto/shellwords"
	"github.com/musterfleet/muster/proto/value"
)

type scriptArgs struct {
	Cmd     string     `arg:"cmd"`
	Creates string     `arg:"creates"`
	Removes string     `arg:"removes"`
	Decrypt bool       `arg:"decrypt" default:"true"`
	Rest    *value.Map `arg:",rest"`
}

func scriptEntry() catalog.Entry { return actionWithModule("script", script) }

var firstWord = regexp.MustCompile(`(?s)^\s*((?:'[^']*'|"(?:\\.|[^"\\])*"|\\.|[^\s'"\\])+)\s*(.*?)\s*$`)

func script(ctx context.Context, engine Engine, invocation action.Invocation, args scriptArgs) (action.Result, error) {
	if args.Creates != "" {
		if exists, err := existsOnNode(ctx, engine, args.Creates); exists || err != nil {
			return skipped("%s exists, matching creates option", args.Creates), err
		}
	}
	if args.Removes != "" {
		if exists, err := existsOnNode(ctx, engine, args.Removes); !exists || err != nil {
			return skipped("%s does not exist, matching removes option", args.Removes), err
		}
	}
	parts := firstWord.FindStringSubmatch(args.Cmd)
	if parts == nil {
		return action.Result{}, errors.New("one of the following is required: cmd, or the name of a file as free text")
	}
	name, err := shellwords.Split(parts[1])
	if err != nil || len(name) != 1 {
		return action.Result{}, fmt.Errorf("%s is not the name of a script", parts[1])
	}
	content, err := findContent(ctx, engine, name[0], args.Decrypt)
	if err != nil {
		return action.Result{}, err
	}
	return forward(ctx, engine, "script",
		invocation.Args.Clone().Set("cmd", value.Text(parts[2])).Set("_name", value.Text(filepath.Base(name[0]))),
		content)
}
