package bridge

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/lang/jinja"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/report/event"
	"github.com/musterfleet/muster/proto/action"
	"github.com/musterfleet/muster/proto/value"
)

// conversation is one job of the Python host, and answers its questions. They come one at a time.
type conversation struct {
	bridge *Bridge
	loan   *jinja.Loan
	// more, if set, answers the questions that are particular to the kind of job.
	more func(ctx context.Context, verb string, details *value.Map) (value.Value, error)
	// log, if set, replaces the run's way of showing what the plugin says.
	log func(ctx context.Context, level action.Level, message string) error

	// held are the values that Python knows by their numbers.
	held []value.Value
	// templates are those that Python has been sent, so that they keep their places when they come back.
	templates map[string]*jinja.Template
	depth     int
	// forcing is set while a question is decoded that asks for waiting values.
	forcing bool
	// refused is the last error that Python was answered with, and premature one that it must not be able to hide.
	refused, premature error
}

func (b *Bridge) converse(loan *jinja.Loan) *conversation {
	if loan == nil {
		loan = (&jinja.Context{Env: b.options.Env, Secrets: b.options.Secrets}).Lend()
	}
	return &conversation{bridge: b, loan: loan, templates: map[string]*jinja.Template{}}
}

// run does a job, and returns its result as it is on the wire.
func (c *conversation) run(ctx context.Context, kind, name string, details *value.Map) (value.Value, error) {
	wire, err := c.encodeDetails(details)
	if err != nil {
		return nil, err
	}
	return c.runEncoded(ctx, kind, name, wire)
}

// encodeDetails leaves none of them waiting, since only their insides may.
func (c *conversation) encodeDetails(details *value.Map) (value.Value, error) {
	var pairs value.List
	for name, v := range details.All() {
		wire, err := c.encode(v, false)
		if err != nil {
			return nil, err
		}
		pairs = append(pairs, value.Text(name), wire)
	}
	return tagged("map", pairs), nil
}

func (c *conversation) runEncoded(ctx context.Context, kind, name string, details value.Value) (value.Value, error) {
	result, err := c.bridge.host.run(ctx, c, kind, name, details)
	switch {
	case c.premature != nil:
		return nil, c.premature
	case err != nil && c.refused != nil && err.Error() == messageOf(c.refused):
		return nil, c.refused // It has a place and a hint.
	}
	return result, err
}

func messageOf(err error) string {
	if placed, is := errors.AsType[*source.Error](err); is && placed.Pos.File == nil {
		return placed.Message
	}
	return err.Error()
}

// Var implements [action.Scope]. Python asks for variables by queries, which keep their trust.
func (*conversation) Var(context.Context, string) (value.Value, bool, error) { return nil, false, nil }

// RegisterSecret implements [action.Scope].
func (c *conversation) RegisterSecret(_ context.Context, secret string) error {
	c.bridge.options.Secrets.Add(secret)
	return nil
}

// Log implements [action.Scope].
func (c *conversation) Log(ctx context.Context, level action.Level, message string) error {
	if c.log != nil {
		return c.log(ctx, level, message)
	}
	weights := map[action.Level]event.Level{action.Warning: event.Warning, action.Notice: event.Notice}
	c.bridge.say(weights[level], message)
	return nil
}

// Query implements [action.Querier]. The answer says whether it is a value, an undefined one or an error.
func (c *conversation) Query(ctx context.Context, question value.Value) (value.Value, error) {
	parts, _ := question.(value.List)
	verb := value.String(at(parts, 0))
	c.forcing = verb == "force"
	details, _ := c.decode(at(parts, 1)).(*value.Map)
	c.forcing = false
	wire, err := c.answer(ctx, verb, details)
	if err == nil {
		return value.List{value.Text("ok"), wire}, nil
	}
	outcome := "refused"
	if errors.Is(err, jinja.ErrUndefined) {
		outcome = "undefined"
	}
	return value.List{value.Text(outcome), c.refuse(err)}, nil
}

func (c *conversation) refuse(err error) value.Text {
	c.refused = err
	if jinja.IsUnknowable(err) {
		c.premature = err
	}
	return value.Text(strings.ToValidUTF8(messageOf(err), "\ufffd"))
}

// answer returns a value as it is on the wire.
func (c *conversation) answer(ctx context.Context, verb string, details *value.Map) (wire value.Value, err error) {
	get := func(name string) value.Value {
		v, _ := details.Get(name)
		return v
	}
	var v value.Value
	switch verb {
	case "force":
		items, _ := get("items").(value.List)
		return c.forceAll(items), nil
	case "item":
		return c.item(c.scopeAt(get("scope")), details.Text("name"), details.Bool("written")), nil
	case "names":
		v, err = c.loan.Names(c.scopeAt(get("scope")))
	case "has":
		v = value.Bool(c.loan.Has(details.Text("kind") == test, details.Text("name")))
	case "apply":
		v, err = c.apply(details)
	case "template":
		v, err = c.template(ctx, details)
	case "evaluate":
		v, err = c.evaluate(ctx, details)
	case "decrypt":
		ciphertext, _ := get("ciphertext").(value.Bytes)
		plaintext, decryptErr := c.bridge.options.Files.Decrypt(ciphertext)
		v, err = value.Bytes(plaintext), decryptErr
	default:
		if c.more == nil {
			return nil, fmt.Errorf("a plugin of this kind cannot ask for %s", verb)
		}
		v, err = c.more(ctx, verb, details)
	}
	if err != nil {
		return nil, err
	}
	return c.encode(v, false)
}

// orFailure lets an error wait until Python reads the item that it belongs to.
func (c *conversation) orFailure(wire value.Value, err error) value.Value {
	if err != nil {
		return tagged("failure", c.refuse(err))
	}
	return wire
}

func (c *conversation) forceAll(items value.List) value.List {
	forced := make(value.List, len(items))
	for i, item := range items {
		wrapped, asWritten := item.(unread)
		if asWritten {
			item = wrapped.Value
		}
		forced[i] = c.orFailure(c.encode(item, asWritten))
	}
	return forced
}

// item returns a list of the variable, which is empty if there is none.
func (c *conversation) item(of jinja.Scoped, name string, asWritten bool) value.List {
	v, found := of.Scope.Lookup(name)
	if !found {
		return value.List{}
	}
	var err error
	if !asWritten {
		v, err = c.loan.Item(of, name)
	}
	if err == nil {
		v, err = c.encode(v, asWritten)
	}
	return value.List{c.orFailure(v, err)}
}

func (c *conversation) apply(details *value.Map) (value.Value, error) {
	operand, _ := details.Get("operand")
	listed, _ := details.Get("args")
	args, _ := listed.(value.List)
	kind := details.Text("kind")
	if kind == "function" {
		return c.loan.LookUp(args, details.Map("kwargs"))
	}
	return c.loan.Apply(kind == test, details.Text("name"), operand, args, details.Map("kwargs"))
}
