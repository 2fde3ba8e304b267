package actions

import (
	"context"
	"errors"
	"regexp"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/compile/catalog"
	"github.com/musterfleet/muster/controlplane/internal/lang/jinja"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/proto/action"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
)

type debugArgs struct {
	Msg       value.Value `arg:"msg" exclusive:"subject" doc:"What to show."`
	Var       value.Value `arg:"var" exclusive:"subject" doc:"An expression, without braces, whose value to show."`
	Verbosity int         `arg:"verbosity" default:"0" doc:"Show it only with at least this many -v."`
}

func debugEntry() catalog.Entry {
	doc := module.Doc{
		Summary: "Show a message or a variable.", ReadOnly: true,
		Examples: "- debug: {msg: \"Deploying {{ version }}\"}\n- debug: {var: result.stdout}\n",
	}
	return entry("debug", doc, catalog.Traits{Expression: "var", Speaks: true, Terse: true, Prints: true}, debug)
}

func debug(ctx context.Context, engine Engine, invocation action.Invocation, args debugArgs) (action.Result, error) {
	values := value.NewMap(1)
	switch {
	case args.Verbosity > invocation.Verbosity:
		return action.Result{
			Skipped: true,
			Values:  values.Set("skipped_reason", value.Text("Verbosity threshold not met.")),
		}, nil
	case args.Var == nil:
		message, given := invocation.Args.Get("msg")
		if !given {
			message = value.Text("Hello world!")
		}
		return action.Result{Values: values.Set("msg", message)}, nil
	case args.Msg != nil:
		return action.Result{}, errors.New(`debug: "msg" and "var" are mutually exclusive`)
	}
	expressions, err := expressionsOf("var", args.Var)
	c := engine.Context(ctx)
	for _, expression := range expressions {
		name, v, err := show(c, expression)
		if err != nil {
			return action.Result{}, err
		}
		values.Set(name, v)
	}
	return action.Result{Values: values}, err
}

// variablePath matches a variable with attributes and constant subscripts: reading one runs nothing.
var variablePath = regexp.MustCompile(`^[A-Za-z_]\w*(\.\w+|\[(-?\d+|[A-Za-z_]\w*|'[^'\\{}]*'|"[^"\\{}]*")\])*$`)

// show evaluates debug's var. In `var: "{{ item }}"` the template gives the name of what to show.
func show(c *jinja.Context, expression *jinja.Expr) (name string, v value.Value, err error) {
	name = expression.Source()
	if strings.Contains(name, "{{") {
		v, err = c.Resolve(jinja.Defer(name, expression.Pos()))
		if err != nil {
			return name, nil, err
		}
		path, isText := value.AsText(v)
		_, isTrusted := v.(jinja.Trusted)
		if !isText || !isTrusted && !variablePath.MatchString(string(path)) {
			return name, v, nil
		}
		name = string(path)
		expression = jinja.NewExpr(string(path), source.Pos{})
	}
	v, err = c.Eval(expression)
	if errors.Is(err, jinja.ErrUndefined) { // That is an answer, unlike a template that cannot give the name.
		return name, value.Text("<< error 1 - " + source.At(source.Pos{}, err).Message + " >>"), nil
	}
	return name, v, err
}

type assertArgs struct {
	That       value.Value `arg:"that,required" doc:"An expression, or a list of them, that must hold."`
	FailMsg    value.Value `arg:"fail_msg" alias:"msg" doc:"The message when one does not."`
	SuccessMsg value.Value `arg:"success_msg" doc:"The message when all do."`
	Quiet      bool        `arg:"quiet" default:"false" doc:"Say nothing on success."`
}

func assertEntry() catalog.Entry {
	doc := module.Doc{
		Summary: "Fail unless conditions hold.", ReadOnly: true,
		Examples: "- assert:\n    that: [replicas > 0, port is number]\n    fail_msg: check the role's variables\n",
	}
	return entry("assert", doc, catalog.Traits{Expression: "that", Speaks: true, Inert: true}, assert)
}

func assert(ctx context.Context, engine Engine, _ action.Invocation, args assertArgs) (action.Result, error) {
	conditions, err := expressionsOf("that", args.That)
	if err != nil {
		return action.Result{}, err
	}
	for _, condition := range conditions {
		if failed, err := engine.Context(ctx).FirstFalse(condition); err != nil {
			return action.Result{}, err
		} else if failed != nil {
			values := value.NewMap(3).
				Set("assertion", failed.AsWritten()).
				Set("evaluated_to", value.Bool(false))
			return action.Result{Failed: true, Values: values.Set("msg", or(args.FailMsg, "Assertion failed"))}, nil
		}
	}
	engine.Affect(func(e *Effects) { e.Quiet = args.Quiet })
	return action.Result{Values: value.NewMap(1).Set("msg", or(args.SuccessMsg, "All assertions passed"))}, nil
}

func or(v value.Value, fallback value.Text) value.Value {
	if v == nil {
		return fallback
	}
	return v
}

type failArgs struct {
	Msg value.Value `arg:"msg" doc:"Why."`
}

func failEntry() catalog.Entry {
	doc := module.Doc{
		Summary:  "Fail with a message.",
		ReadOnly: true,
		Examples: "- fail: {msg: this release is not supported}\n  when: version is version('2', '<')\n",
	}
	return entry(
		"fail",
		doc,
		catalog.Traits{},
		func(_ context.Context, _ Engine, _ action.Invocation, args failArgs) (action.Result, error) {
			return action.Result{
				Failed: true,
				Values: value.NewMap(1).Set("msg", or(args.Msg, "Failed as requested from task")),
			}, nil
		},
	)
}
