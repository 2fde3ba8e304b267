package console

import (
	"bytes"
	"context"
	"net/url"
	"slices"
	"strings"

	"github.com/a-h/templ"
	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"
)

// A form cannot hold all that a definition can: it trims, drops carriage returns and hides fields. So a save is
// compared with what the same form would have sent untouched, and only the difference is applied.

// untouched returns what a browser sends for some fields if nobody touches them.
func untouched(ctx context.Context, fields templ.Component) (url.Values, error) {
	var page bytes.Buffer
	if err := fields.Render(ctx, &page); err != nil {
		return nil, err
	}
	root, err := html.Parse(&page)
	if err != nil {
		return nil, err
	}
	values := url.Values{}
	collect(root, values)
	return values, nil
}

func collect(node *html.Node, into url.Values) {
	name, _ := attribute(node, "name")
	switch node.DataAtom {
	case atom.Template, atom.Noscript: // They hold blank rows.
	case atom.Input:
		kind, _ := attribute(node, "type")
		text, _ := attribute(node, "value")
		if _, checked := attribute(node, "checked"); kind != "checkbox" || checked {
			into.Add(name, text)
		}
	case atom.Textarea:
		var text strings.Builder
		for child := range node.ChildNodes() {
			text.WriteString(child.Data)
		}
		into.Add(name, text.String())
	case atom.Select:
		if option := chosen(node); option != nil {
			text, _ := attribute(option, "value")
			into.Add(name, text)
		}
	default:
		for child := range node.ChildNodes() {
			collect(child, into)
		}
	}
}

// chosen returns the selected option of a menu, or else its first.
func chosen(menu *html.Node) (first *html.Node) {
	for option := range menu.Descendants() {
		if _, selected := attribute(option, "selected"); selected {
			return option
		}
		if first == nil && option.DataAtom == atom.Option {
			first = option
		}
	}
	return first
}

func attribute(node *html.Node, name string) (text string, present bool) {
	i := slices.IndexFunc(node.Attr, func(a html.Attribute) bool { return a.Key == name })
	if i < 0 {
		return "", false
	}
	return node.Attr[i].Val, true
}

// asShown gives a text the line endings that it has once it has been through a form.
func asShown(text string) string { return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text) }

type typedKey struct{}

// retype has the page show what was just posted in some fields, whatever it would put there. They must hold no secret.
func (v *visit) retype(names ...string) {
	typed := map[string]string{}
	for _, name := range names {
		if v.r.PostForm.Has(name) {
			typed[name] = v.r.PostForm.Get(name)
		}
	}
	v.ctx = context.WithValue(v.ctx, typedKey{}, typed)
}

func (f field) shown(ctx context.Context) string {
	typed, _ := ctx.Value(typedKey{}).(map[string]string)
	if text, posted := typed[f.name]; posted {
		return text
	}
	return f.value
}
