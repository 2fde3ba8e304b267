package playbook

import (
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/compile/catalog"
	"github.com/musterfleet/muster/controlplane/internal/lang/jinja"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/lang/yaml"
	"github.com/musterfleet/muster/proto/value"
)

// arguments reads a task's own arguments over those of its `args` keyword.
func (u *unit) arguments(t *Task, own []*yaml.Node, keyword *yaml.Node) {
	t.Args = &value.Map{}
	t.ArgNodes = map[string]yaml.Pair{}
	for _, n := range append([]*yaml.Node{keyword}, own...) {
		switch {
		case n.IsNull() || n.Kind == yaml.Scalar && n.Text == "":
		case n.Kind == yaml.Mapping:
			for _, pair := range n.Pairs {
				u.argument(t, pair)
			}
		case n.Kind == yaml.Sequence:
			u.failf(n.Pos, "the arguments of %s must be a map, not a list", t.Action).
				hint("remove the `- ` before each")
		case n == keyword:
			t.MoreArgs = u.typed(n, "args", value.TypeMap)
		case t.Entry != nil:
			u.argumentLine(t, n, t.Entry)
		default: // The task cannot run, but lint can still read it as a command.
			if command, _ := u.Catalog.Find("command", nil); command != nil {
				u.argumentLine(t, n, command)
			}
		}
	}
}

func (u *unit) argument(t *Task, pair yaml.Pair) {
	name := pair.Key.Text
	t.ArgNodes[name] = pair
	if t.Entry != nil && name == t.Entry.Expression {
		t.Expressions = u.conditions(pair.Value, name)
		return
	}
	if key := u.decode(pair.Key); key.Kind() == value.KindOpaque && t.Entry != nil && t.Entry.Name == "set_fact" {
		t.NamedByTemplate = append(t.NamedByTemplate, value.Entry{Key: key, Value: u.decode(pair.Value)})
		return
	}
	t.Args.Set(name, u.decode(pair.Value))
}

// argumentLine reads arguments written as text: key=value words, a module's
// free form, or both. Free text gives up only the words that name an argument.
func (u *unit) argumentLine(t *Task, n *yaml.Node, entry *catalog.Entry) {
	schema := entry.Schema
	i := freeForm(schema)
	if !n.IsText() && i >= 0 {
		u.argument(t, yaml.Pair{Key: textNode(n, schema.Fields[i].Name), Value: n})
		return
	}
	rest := splitLine(entry, n.Text, func(key, text string) {
		u.argument(t, yaml.Pair{Key: textNode(n, key), Value: textNode(n, text)})
	})
	switch trimmed := strings.TrimSpace(rest); {
	case trimmed == "":
	case i >= 0:
		u.argument(t, yaml.Pair{Key: textNode(n, schema.Fields[i].Name), Value: textNode(n, rest)})
	case strings.HasPrefix(trimmed, "{{") && strings.HasSuffix(trimmed, "}}"):
		t.MoreArgs = u.setting(textNode(n, trimmed))
	default:
		u.fault(t, source.Errorf(n.Pos, "%s takes no free text", t.Action).
			WithHint("write each argument as key=value, and quote a value that holds spaces"))
	}
}

// textNode is a part of the scalar n, as text.
func textNode(n *yaml.Node, text string) *yaml.Node {
	if text == n.Text {
		return n
	}
	return n.WithText(text)
}

// ArgPos returns the place of a fault in the task's arguments.
func (t *Task) ArgPos(fault *value.ArgError) source.Pos {
	pair, ok := t.ArgNodes[fault.Name]
	switch {
	case !ok:
		return t.ActionPos
	case fault.Unknown:
		return pair.Key.Pos
	}
	return pair.Value.Pos
}

// checkArguments checks what is literal.
func (u *unit) checkArguments(t *Task) {
	args := t.Defaults.Clone().Update(t.Args)
	if _, given := t.ArgNodes[t.Entry.Expression]; given {
		args.Set(t.Entry.Expression, jinja.Omit)
	}
	RegisterSecrets(t.Entry.Schema, args, u.Secrets)
	_, faults := t.Entry.Schema.Check(t.Action, args)
	if u.spareUnknown(t, args, faults) {
		return
	}
	for _, fault := range faults {
		err := t.ArgumentError(fault)
		switch {
		case fault.Name == "" && t.MoreArgs != nil:
		case t.FailedWhen != nil:
			u.failWhenReached(t, err)
		default:
			u.fault(t, err)
		}
	}
}

// ArgumentFault is the cause of an error in a task's own arguments.
type ArgumentFault struct{ *value.ArgError }

// ArgumentError places a fault in the task's arguments.
func (t *Task) ArgumentError(fault *value.ArgError) *source.Error {
	err := source.Errorf(t.ArgPos(fault), "%s", fault.Message).WithHint(fault.Hint)
	err.Cause = ArgumentFault{fault}
	return err
}

// spareUnknown only warns of faults that are all unknown arguments which may never reach the module.
func (u *unit) spareUnknown(t *Task, args *value.Map, faults []*value.ArgError) bool {
	if len(faults) == 0 {
		return false
	}
	rest := args.Clone()
	for name, v := range args.All() {
		if _, known := t.Entry.Schema.Field(name); !known && (t.Entry.IgnoresUnknown || mayBeOmit(v)) {
			rest.Delete(name)
		}
	}
	_, left := t.Entry.Schema.Check(t.Action, rest)
	if len(left) > 0 {
		return false
	}
	for _, fault := range faults {
		err := t.ArgumentError(fault)
		if t.Entry.IgnoresUnknown {
			err.Message += ", and passes over it"
			err.Cause = catalog.ErrDeprecated
		} else {
			err.Message += ", so it must render to omit"
		}
		u.warnings = append(u.warnings, err)
	}
	return true
}

// mayBeOmit reports whether v is a template with no text around its tags.
func mayBeOmit(v value.Value) bool {
	template, isTemplate := v.(*jinja.Template)
	if !isTemplate {
		return false
	}
	prefix, suffix := template.Ends()
	return prefix == "" && suffix == ""
}

// RegisterSecrets registers the arguments that a schema marks secret, and the
// credentials in those that are URLs or HTTP headers.
func RegisterSecrets(schema *value.Schema, args *value.Map, secrets jinja.Secrets) {
	schema.EachSecret(args, func(v value.Value) { value.EachScalar(v, secrets.Add) })
	RegisterURLPasswords(args, secrets)
	registerHeaderCredentials(args, secrets)
}

// RegisterURLPasswords registers the password of each URL in v.
func RegisterURLPasswords(v value.Value, secrets jinja.Secrets) {
	value.EachScalar(v, func(text string) { eachURLPassword(text, secrets.AddImplicit) })
}

// checkCopySource finds a copy that has nothing to copy.
func (u *unit) checkCopySource(t *Task) {
	args := t.Defaults.Clone().Update(t.Args)
	_, faults := t.Entry.Schema.Check(t.Action, args)
	src, _ := args.Get("src")
	switch name, literal := value.AsText(src); {
	case t.MoreArgs != nil || t.forgiven || t.FailedWhen != nil || len(faults) > 0:
	case src == nil && !args.Has("content"):
		u.fault(t, source.Errorf(t.ActionPos, "%s needs src or content", t.Action))
	case literal && !args.Bool("remote_src"):
		if _, err := t.Search.Find("files", string(name)); err != nil { // An earlier task may write it.
			u.warnings = append(u.warnings, source.At(t.ArgPos(&value.ArgError{Name: "src"}), err))
		}
	}
}
