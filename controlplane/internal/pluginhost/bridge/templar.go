package bridge

import (
	"context"
	"errors"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/lang/jinja"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/proto/value"
)

// contextFor returns a context with the variables that a plugin has given its templar.
func (c *conversation) contextFor(ctx context.Context, details *value.Map) *jinja.Context {
	within := c.loan.Context()
	within.Ctx = ctx
	within.Scope = overlay{under: scopeIn(details), set: details.Map("locals")}
	return within
}

// scopeIn returns nil if a question names no variables.
func scopeIn(details *value.Map) jinja.Scope {
	switch variables, _ := details.Get("variables"); variables := variables.(type) {
	case jinja.Scoped:
		return variables.Scope
	case *value.Map:
		return overlay{set: variables}
	}
	return nil
}

// template is Templar.template.
func (c *conversation) template(ctx context.Context, details *value.Map) (value.Value, error) {
	within := c.contextFor(ctx, details)
	search, _ := details.Get("search")
	if dirs := texts(search); dirs != nil && within.Host != nil {
		within.Host = searching{within.Host, c.bridge.options.Lookups(dirs)}
	}
	if details.Bool("no_lookups") {
		within.Host = nil
	}
	v, _ := details.Get("value")
	escapes := details.Bool("escape_backslashes")
	if style := syntaxOf(details.Map("syntax")); style != jinja.DefaultSyntax() || !escapes {
		v = jinja.Restyle(v, style, escapes)
	}
	template, isTemplate := v.(*jinja.Template)
	result, err := within.Resolve(v)
	if err != nil || !isTemplate {
		return result, err
	}
	text, isText := value.AsText(result)
	switch {
	case isText && !details.Bool("keep_newlines") && strings.HasSuffix(template.Source(), "\n"):
		return value.Text(strings.TrimSuffix(string(text), "\n")), nil
	case !isText && details.Bool("as_text") && value.IsNull(result):
		return value.Text(""), nil
	case !isText && details.Bool("as_text") && result.Kind() != value.KindOpaque:
		return value.Text(value.String(result)), nil
	}
	return result, nil
}

func syntaxOf(settings *value.Map) jinja.Syntax {
	changed := func(name, usual string) string {
		if text := settings.Text(name); text != usual {
			return text
		}
		return ""
	}
	return jinja.Syntax{
		VariableStart: changed("variable_start_string", "{{"), VariableEnd: changed("variable_end_string", "}}"),
		BlockStart: changed("block_start_string", "{%"), BlockEnd: changed("block_end_string", "%}"),
		CommentStart: changed("comment_start_string", "{#"), CommentEnd: changed("comment_end_string", "#}"),
		Newline:      changed("newline_sequence", "\n"),
		TrimBlocks:   !settings.Has("trim_blocks") || settings.Bool("trim_blocks"),
		LstripBlocks: settings.Bool("lstrip_blocks"),
	}
}

// searching finds included templates along a plugin's search path.
type searching struct {
	jinja.Host
	along jinja.Host
}

func (s searching) LoadTemplate(name string, from *jinja.Template) (*jinja.Template, error) {
	return s.along.LoadTemplate(name, from)
}

// evaluate is Templar.evaluate_expression and evaluate_conditional.
func (c *conversation) evaluate(ctx context.Context, details *value.Map) (value.Value, error) {
	var expression *jinja.Expr
	switch given, _ := details.Get("expression"); given := given.(type) {
	case jinja.Trusted:
		expression = jinja.NewExpr(given.Text, source.Pos{})
	case *jinja.Template:
		expression = jinja.NewExpr(given.Source(), given.Pos())
	default:
		return nil, errors.New("the plugin would evaluate text that the project's files do not hold as it is")
	}
	within := c.contextFor(ctx, details)
	if !details.Bool("test") {
		return within.Eval(expression)
	}
	holds, err := within.Test(expression)
	return value.Bool(holds), err
}
