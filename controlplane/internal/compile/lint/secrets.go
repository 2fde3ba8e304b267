package lint

import (
	"regexp"
	"slices"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/compile/playbook"
	"github.com/musterfleet/muster/controlplane/internal/lang/jinja"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/lang/yaml"
	"github.com/musterfleet/muster/proto/value"
)

var secretName = regexp.MustCompile(
	`(?i:(^|_)(pass(word|wd|phrase)?|pw|passwords|secrets?|token|credentials?|(api|secret|private|access)_?keys?)$)|[a-z](Password|Secret|Token)$`)

// namedLikeSecret leaves out muster's own variables, which it registers itself.
func namedLikeSecret(name string) bool {
	return secretName.MatchString(name) && !strings.HasPrefix(name, "ansible_") &&
		!strings.HasSuffix(name, "update_password")
}

// definition is one place that gives a variable a value.
type definition struct {
	name   string
	pos    source.Pos
	around *yaml.Node
	value  value.Value
	// holder is the variable that it is a key of, if it is none itself.
	holder string
	// secret is set when the value becomes a secret by where it stands.
	secret bool
}

func (l *linter) definitions() (all []definition) {
	add := func(pair yaml.Pair, around *yaml.Node) {
		v := l.compiler.Files.Decoder().Value(pair.Value)
		secret := pair.Value.IsVault() || pair.Key.Pos.File.Confidential || l.compiler.Secrets.Has(pair.Value.Text)
		all = append(all, definition{pair.Key.Text, pair.Key.Pos, around, v, "", secret})
	}
	for _, root := range slices.Concat(l.plan.Variables, l.compiler.Files.VarsRead()) {
		for _, pair := range root.Pairs {
			add(pair, nil)
			eachNested(pair.Value, func(inner yaml.Pair) {
				if namedLikeSecret(inner.Key.Text) {
					add(inner, nil)
					all[len(all)-1].holder = pair.Key.Text
				}
			})
		}
	}
	for _, s := range l.steps {
		for _, name := range s.Args.Names() {
			if s.is("set_fact") {
				add(s.ArgNodes[name], s.Node)
			}
		}
		hiddenAnswer := s.is("pause") && s.arg("echo") == value.Bool(false)
		if s.Register != "" && !s.is("stat") && (s.Entry == nil || s.Entry.Plugin == "") {
			all = append(all, definition{
				s.Register,
				s.Node.Get("register").Pos,
				s.Node,
				value.Text("result"),
				"",
				s.SecretResults != nil || hiddenAnswer,
			})
		}
		for _, p := range s.Projections {
			uses, _ := p.Expr.Uses()
			all = append(all, definition{
				p.Name,
				p.Expr.Pos(),
				s.Node,
				value.Text("result"),
				"",
				s.SecretResults != nil || hiddenAnswer || makesSecret(uses),
			})
		}
	}
	for _, play := range l.plan.Plays {
		for _, prompt := range play.Prompts {
			all = append(all, definition{prompt.Name, play.Pos, nil, value.Text("answer"), "", prompt.Private})
		}
	}
	return all
}

func eachNested(n *yaml.Node, visit func(yaml.Pair)) {
	for _, item := range n.Items {
		eachNested(item, visit)
	}
	for _, pair := range n.Pairs {
		visit(pair)
		eachNested(pair.Value, visit)
	}
}

func makesSecret(uses jinja.Uses) bool {
	return slices.ContainsFunc(uses.Filters,
		func(ref jinja.Ref) bool { return ref.Name == "register_secret" || ref.Name == "unvault" }) ||
		slices.ContainsFunc(uses.Lookups,
			func(ref jinja.Ref) bool { return ref.Name == "password" || ref.Name == "unvault" })
}

// registered names the variables whose values something makes secrets of.
func (l *linter) registered(definitions []definition) map[string]bool {
	registered := map[string]bool{}
	markAll := func(template playbook.Analysable) {
		uses, _ := template.Uses()
		for _, variable := range uses.Variables {
			registered[variable.Name] = true
		}
	}
	markOperands := func(template playbook.Analysable) {
		uses, _ := template.Uses()
		for _, filter := range uses.Filters {
			if filter.Name == "register_secret" {
				playbook.EachTemplate(value.List(filter.Args), markAll)
			}
		}
	}
	for _, s := range l.steps {
		s.Templates(markOperands)
		if s.Entry != nil {
			s.Entry.Schema.EachSecret(s.Args, func(v value.Value) { playbook.EachTemplate(v, markAll) })
		}
	}
	for _, d := range definitions {
		registered[d.name] = registered[d.name] || d.secret
		playbook.EachTemplate(d.value, func(template playbook.Analysable) {
			markOperands(template)
			if uses, _ := template.Uses(); makesSecret(uses) {
				registered[d.name] = true
			} else if strings.HasPrefix(d.name, "ansible_") && secretName.MatchString(d.name) {
				markAll(template)
			}
		})
	}
	// A variable that hands a secret on is one too.
	for grew := true; grew; {
		grew = false
		for _, d := range definitions {
			if !registered[d.name] && refersTo(d.value, func(name string) bool { return registered[name] }) {
				registered[d.name], grew = true, true
			}
		}
	}
	return registered
}

func refersTo(v value.Value, wanted func(name string) bool) (found bool) {
	playbook.EachTemplate(v, func(template playbook.Analysable) {
		uses, _ := template.Uses()
		found = found || slices.ContainsFunc(uses.Variables, func(ref jinja.Ref) bool { return wanted(ref.Name) })
	})
	return found
}

func (l *linter) checkSecrets() {
	definitions := l.definitions()
	registered := l.registered(definitions)
	accounted := map[string]bool{}
	unregistered := func(name string, pos source.Pos, around *yaml.Node) {
		l.report(unregisteredSecret, pos, around,
			name+" is named like a secret, but nothing registers it, so it would be shown",
			"keep it in a vault, pass it through register_secret, or list it in a --secrets-file")
	}
	for _, d := range definitions {
		accounted[d.name] = true
		holdsText := value.Truthy(d.value) && d.value.Kind() != value.KindBool &&
			(d.value.Kind() != value.KindInt || len(value.String(d.value)) >= 4)
		if namedLikeSecret(d.name) && !registered[d.name] && !registered[d.holder] && holdsText &&
			!refersTo(d.value, namedLikeSecret) {
			unregistered(d.name, d.pos, d.around)
		}
	}
	for _, s := range l.steps {
		s.Templates(func(template playbook.Analysable) {
			for _, name := range l.variables(s, template) {
				given := l.compiler.Secrets.Has(l.compiler.Extra.Text(name))
				if namedLikeSecret(name) && !registered[name] && !accounted[name] && !given && !s.loopsAs(name) {
					accounted[name] = true
					unregistered(name, template.Pos(), s.Node)
				}
			}
		})
		l.checkArgv(s, registered)
	}
}

func (s step) loopsAs(name string) bool {
	if s.Loop == nil {
		return false
	}
	own, _ := s.Loop.Var.Literal()
	return own == name
}

func (l *linter) checkArgv(s step, registered map[string]bool) {
	var lines value.List
	if s.isCommand() {
		lines = value.List{s.arg("cmd"), s.arg("argv")}
	}
	for _, guard := range s.Guards {
		tests, isList := guard.Value.(value.List)
		if !isList {
			tests = value.List{guard.Value}
		}
		for _, test := range tests {
			if strings.HasSuffix(guard.Keyword, "_if") && test.Kind() == value.KindOpaque {
				lines = append(lines, test)
			}
		}
	}
	playbook.EachTemplate(lines, func(template playbook.Analysable) {
		if what := l.secretIn(s, template, registered); what != "" {
			l.report(secretInArgv, template.Pos(), s.Node,
				what+" is in a command's arguments, which every user of the node can read",
				"pass it through stdin or environment")
		}
	})
}

var attributes = regexp.MustCompile(`\{\{[^}]*?(?:\.|\[["'])(\w+)["'\]]*\s*(?:\||\}\})`)

// secretIn names a secret that a template would print, if there is one.
func (l *linter) secretIn(s step, template playbook.Analysable, registered map[string]bool) string {
	if uses, _ := template.Uses(); makesSecret(uses) {
		return "a secret"
	}
	names := l.variables(s, template)
	if s.Loop != nil && strings.Contains(strings.ReplaceAll(template.Source(), " ", ""), "{{item}}") {
		playbook.EachTemplate(s.Loop.Items.Value,
			func(items playbook.Analysable) { names = append(names, l.variables(s, items)...) })
	}
	for _, match := range attributes.FindAllStringSubmatch(template.Source(), -1) {
		names = append(names, match[1])
	}
	i := slices.IndexFunc(names, func(name string) bool { return registered[name] || secretName.MatchString(name) })
	if i >= 0 {
		return names[i]
	}
	return ""
}
