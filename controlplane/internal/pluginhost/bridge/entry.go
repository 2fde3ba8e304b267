package bridge

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/musterfleet/muster/controlplane/internal/compile/catalog"
	"github.com/musterfleet/muster/controlplane/internal/engine/actions"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/release"
	"github.com/musterfleet/muster/proto/action"
	"github.com/musterfleet/muster/proto/ansiblename"
	"github.com/musterfleet/muster/proto/value"
)

// style is how a module takes its arguments, under the names that the executor knows.
type style string

const (
	binary   style = "binary"
	python   style = "python"
	jsonArgs style = "json_args"
	wantJSON style = "want_json"
	keyValue style = "key_value"
)

const commonMarker = "#<<INCLUDE_ANSIBLE_MODULE_COMMON>>"

var usesModuleUtils = regexp.MustCompile(
	`(?m)^\s*(?:from|import)\s+(?:ansible\.module_utils|ansible_collections\.\w+\.\w+\.plugins\.module_utils|\.{2,}module_utils)`)

func styleOf(text string) style {
	switch {
	case strings.IndexByte(text[:min(len(text), 1024)], 0) >= 0:
		return binary
	case strings.Contains(text, commonMarker) || usesModuleUtils.MatchString(text):
		return python
	case strings.Contains(text, "<<INCLUDE_ANSIBLE_MODULE_JSON_ARGS>>"):
		return jsonArgs
	case strings.Contains(text, "WANT_JSON"):
		return wantJSON
	}
	return keyValue
}

// foreign is a module that was written for Ansible.
type foreign struct {
	bridge *Bridge
	name   string
	style  style
	// interpreter is the words of its first line.
	interpreter []string
	predicts    bool
	// secrets names its no_log arguments.
	secrets []string
	payload func() ([]byte, error)
}

// entry describes the module at path, which Python would import as importName.
func (b *Bridge) entry(name, path, importName, deprecation string) (*catalog.Entry, error) {
	made := b.entries.get(name+" "+path, func() found {
		m, err := b.read(name, path, importName)
		if err != nil {
			return found{err: err}
		}
		schema := &value.Schema{Open: true}
		for _, secret := range m.secrets {
			schema.Fields = append(schema.Fields, value.Field{Name: secret, Type: value.TypeRaw, Secret: true})
		}
		return found{entry: &catalog.Entry{
			Name: name, Schema: schema, Deprecation: deprecation, Bridged: m.describe(path),
			Action: &action.Action{Name: name, Schema: schema, Resumable: true, Run: m.run},
			Traits: catalog.Traits{CarriesGuards: true, Detachable: true},
		}}
	})
	return made.entry, made.err
}

func (b *Bridge) read(name, path, importName string) (*foreign, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	text := string(data)
	m := &foreign{bridge: b, name: name, style: styleOf(text), predicts: strings.Contains(text, "_ansible_check_mode")}
	if m.style != binary {
		text = strings.ReplaceAll(strings.TrimPrefix(text, "\ufeff"), "\r\n", "\n")
	}
	if line, _, _ := strings.Cut(text, "\n"); m.style != binary && strings.HasPrefix(line, "#!") {
		m.interpreter = strings.Fields(line[2:])
	}
	m.payload = sync.OnceValues(func() ([]byte, error) { return []byte(text), nil })
	switch {
	case filepath.Ext(path) == ".ps1":
		return nil, source.Errorf(source.Pos{},
			"%s cannot run: it is a PowerShell module, and muster has no executor for Windows", name).
			WithHint("keep these hosts with Ansible")
	case m.style != python && m.style != binary && len(m.interpreter) == 0:
		return nil, source.Errorf(source.Pos{}, "the module %s does not say what runs it", path).
			WithHint("start it with a line such as #!/bin/sh")
	case m.style != python:
		return m, nil
	case b.ansible().site == "":
		return nil, source.Errorf(source.Pos{},
			"%s cannot run: it is a Python module, which needs Ansible's module_utils, and no Ansible was found", name).
			WithHint(installHint)
	}
	text = strings.ReplaceAll(text, commonMarker, "from ansible.module_utils.basic import *")
	// It is gathered again when it runs: a role that is met later may ship what it imports.
	m.predicts = true
	m.secrets = b.gather(importName, text, false).noLogNames()
	m.payload = sync.OnceValues(func() ([]byte, error) { return b.gather(importName, text, true).zip() })
	return m, nil
}

func (m *foreign) describe(path string) string {
	switch m.style {
	case python:
		return "the Python module " + path + "; the node needs Python"
	case binary:
		return "the program " + path + "; it must be built for the node"
	}
	return "the script " + path + "; the node needs " + strings.Join(m.interpreter, " ")
}

func (m *foreign) run(ctx context.Context, host action.Host, invocation action.Invocation) (action.Result, error) {
	engine := host.(actions.Engine)
	m.registerSecrets(invocation.Args, func(secret string) { _ = engine.RegisterSecret(ctx, secret) })
	interpreter, search, err := m.interpreterOn(engine)
	if err != nil {
		return action.Result{}, err
	}
	payload, err := m.payload()
	if err != nil {
		return action.Result{}, err
	}
	name := ansiblename.Short(m.name)
	args := invocation.Args.Clone()
	version := fmt.Sprintf("%d.%d.%d", release.AnsibleMajor, release.AnsibleMinor, release.AnsibleRevision)
	if m.style == python {
		version = cmp.Or(m.bridge.version(), version)
	}
	// no_log keeps a module from writing its arguments to the node's system log, which no mask reaches.
	args.Set("_ansible_no_log", value.Bool(true)).
		Set("_ansible_debug", value.Bool(false)).
		Set("_ansible_verbosity", value.Int(invocation.Verbosity)).
		Set("_ansible_version", value.Text(version)).
		Set("_ansible_module_name", value.Text(name)).
		Set("_ansible_shell_executable", value.Text("/bin/sh")).
		Set("_ansible_selinux_special_fs", value.Texts([]string{"fuse", "nfs", "vboxsf", "ramfs", "9p", "vfat"}))
	call := value.NewMap(5).
		Set("name", value.Text(name)).
		Set("style", value.Text(m.style)).
		Set("interpreter", value.Text(interpreter)).
		Set("predicts", value.Bool(m.predicts)).
		Set("args", args)
	if search.Len() > 0 { // An executor of the last release takes none.
		call.Set("discovery", search)
	}
	return engine.Run(ctx, action.Call{
		Name:      builtin + "._bridge",
		Module:    true,
		Args:      call,
		Content:   &action.Content{Data: payload, Cached: true},
		Forwarded: true,
	})
}

// registerSecrets also finds the no_log arguments within others.
func (m *foreign) registerSecrets(v value.Value, register func(string)) {
	switch v := v.(type) {
	case value.List:
		for _, item := range v {
			m.registerSecrets(item, register)
		}
	case *value.Map:
		for name, item := range v.All() {
			if slices.Contains(m.secrets, name) {
				value.EachScalar(item, register)
			} else {
				m.registerSecrets(item, register)
			}
		}
	}
}

// interpreterOn lets a variable replace the program in the first line. It returns "" for the node to find a Python,
// and how to search.
func (m *foreign) interpreterOn(engine actions.Engine) (command string, search *value.Map, err error) {
	words := m.interpreter
	switch {
	case m.style == binary:
		return "", nil, nil
	case m.style == python && (len(words) == 0 || filepath.Base(words[0]) == "env"):
		words = []string{"python"}
	}
	program := filepath.Base(words[0])
	if m.style == python && strings.HasPrefix(program, "python") {
		program = "python"
	}
	if program == "python" {
		return engine.NodePython(false)
	}
	chosen, err := engine.NodeVariable("ansible_" + program + "_interpreter")
	return strings.Join(append([]string{cmp.Or(chosen, words[0])}, words[1:]...), " "), nil, err
}
