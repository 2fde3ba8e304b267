package project

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/lang/yaml"
	"github.com/musterfleet/muster/proto/mask"
	"github.com/musterfleet/muster/proto/shellwords"
	"github.com/musterfleet/muster/proto/value"
)

// What is secret in an encrypted file depends on what it is read as. [Files.decrypt] takes one of these three.

// registerWhole is for a file that is sent or read as it is. The masker finds its lines and its parts.
func (f *Files) registerWhole(plaintext string) { f.secrets.AddImplicit(plaintext) }

var templateTags = regexp.MustCompile(`(?s)\{\{.*?\}\}|\{%.*?%\}|\{#.*?#\}`)

// registerLiterals makes secrets of the text between an encrypted template's
// tags, since the template as a whole never appears in what it renders.
func (f *Files) registerLiterals(template string) {
	for _, literal := range templateTags.Split(template, -1) {
		f.secrets.AddImplicit(literal)
	}
}

// registerVariables is for a file of variables, an inventory, a playbook or a list of tasks.
// The names of its hosts, groups and tasks stay readable.
func (f *Files) registerVariables(plaintext string) {
	root, err := yaml.Parse(&source.File{Text: strings.TrimPrefix(plaintext, "\ufeff"), Confidential: true})
	switch {
	case err == nil && root != nil && root.Kind == yaml.Mapping:
		f.eachVariable(root, "", f.registerScalar)
	case err == nil && root != nil && root.Kind == yaml.Sequence:
		f.registerTaskVariables(root)
	default:
		f.registerINI(plaintext)
	}
}

// registerByPlace chooses one of the three for a file that nothing has read yet, by its name and its directories.
func (f *Files) registerByPlace(path string) func(plaintext string) {
	extension := filepath.Ext(path)
	if extension == ".j2" {
		return f.registerLiterals
	}
	for _, dir := range slices.Backward(strings.Split(filepath.Dir(path), "/")) {
		switch dir {
		case "templates":
			return f.registerLiterals
		case "files":
			return f.registerWhole
		case "group_vars", "host_vars", "vars", "defaults":
			if hasVarsExtension(path) {
				return f.registerVariables
			}
		}
	}
	if extension == ".yml" || extension == ".yaml" {
		return f.registerVariables
	}
	return f.registerWhole
}

// registerInInventory is [Files.registerByPlace] for a directory of inventories.
func (f *Files) registerInInventory(path string) func(plaintext string) {
	if hasVarsExtension(path) || filepath.Ext(path) == ".ini" {
		return f.registerVariables
	}
	return f.registerByPlace(path)
}

// eachVariable visits the scalars beneath node that are not declared public, each with the key that it stands under.
// A key that is a token counts as a scalar.
func (f *Files) eachVariable(node *yaml.Node, name string, visit func(name string, scalar *yaml.Node)) {
	if node.IsNull() || f.isPublic(name) {
		return
	}
	if node.Kind == yaml.Scalar {
		visit(name, node)
	}
	for _, item := range node.Items {
		f.eachVariable(item, name, visit)
	}
	for _, pair := range node.Pairs {
		isVariableOrHost := name == "" || name == "hosts" || name == "children"
		if !isVariableOrHost && mask.LooksLikeToken(pair.Key.Text) {
			visit("", pair.Key)
		}
		f.eachVariable(pair.Value, pair.Key.Text, visit)
	}
}

func (f *Files) isPublic(name string) bool { return slices.Contains(f.Public, name) }

func (f *Files) registerScalar(name string, scalar *yaml.Node) {
	if scalar.IsVault() {
		return
	}
	decoded := yaml.Decoder{}.Value(scalar)
	value.EachScalar(decoded, func(text string) { f.registerValue(name, text) })
	if kind := decoded.Kind(); kind == value.KindInt || kind == value.KindFloat {
		f.registerValue(name, scalar.Text)
		f.secrets.AddNumber(scalar.Text, value.String(decoded))
	}
}

func (f *Files) registerValue(name, text string) {
	f.secrets.AddVariable(name, text)
	f.registerLiterals(text)
}

var variableKeywords = []string{"vars", "environment", "set_fact", "ansible.builtin.set_fact"}

func (f *Files) registerTaskVariables(node *yaml.Node) {
	for _, item := range node.Items {
		f.registerTaskVariables(item)
	}
	for _, pair := range node.Pairs {
		if slices.Contains(variableKeywords, pair.Key.Text) {
			f.eachVariable(pair.Value, "", f.registerScalar)
		} else if pair.Value != nil {
			f.registerTaskVariables(pair.Value)
		}
	}
}

func (f *Files) registerINI(inventory string) {
	inVars := false
	for line := range strings.Lines(inventory) {
		line = strings.TrimSpace(line)
		switch {
		case line == "" || line[0] == '#' || line[0] == ';':
		case line[0] == '[' && !strings.Contains(line, "="):
			inVars = strings.Contains(line, ":vars]")
		case inVars:
			f.registerAssignment(line)
		default:
			line, _, _ = strings.Cut(line, " # ")
			words, _ := shellwords.Split(line) // The inventory refuses a line that cannot be split.
			for _, word := range words {
				f.registerAssignment(word)
			}
		}
	}
}

func (f *Files) registerAssignment(assignment string) {
	name, text, found := strings.Cut(assignment, "=")
	name = strings.TrimSpace(name)
	text = strings.TrimSpace(text)
	if !found || text == "" || f.isPublic(name) {
		return
	}
	// A quoted text, a list and a map of Python are nearly always YAML too.
	if strings.ContainsAny(text[:1], `"'[{`) {
		literal, err := yaml.Parse(&source.File{Text: text, Confidential: true})
		if err == nil {
			f.eachVariable(literal, name, f.registerScalar)
			return
		}
	}
	f.registerValue(name, text)
	uncommented, _, _ := strings.Cut(text, "#")
	f.registerValue(name, strings.Trim(uncommented, `"' `))
}
