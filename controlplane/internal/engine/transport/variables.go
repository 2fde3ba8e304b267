package transport

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/musterfleet/muster/proto/shellwords"
	"github.com/musterfleet/muster/proto/value"
)

// Variables are a host's variables and a task's keywords. Each is rendered when it is asked for, and whoever
// implements this keeps the errors of that.
type Variables interface {
	// Variable returns nil for one that has no value.
	Variable(name string) value.Value
	// RemoteUser and Port are keywords, and empty where the task has none.
	RemoteUser() string
	Port() string
	// Conceal makes a secret of a text.
	Conceal(secret string)
}

// The variables that hold secrets. Of several that are set, the first counts.
var (
	passwordNames    = []string{"ansible_ssh_password", "ansible_ssh_pass", "ansible_password"}
	passphraseNames  = []string{"ansible_ssh_private_key_passphrase", "ansible_private_key_passphrase"}
	privateKeyNames  = []string{"ansible_ssh_private_key", "ansible_private_key"}
	podTokenNames    = []string{"ansible_kubectl_api_key", "ansible_kubectl_token"}
	podPasswordNames = []string{"ansible_kubectl_password"}
)

// SecretVariables lists the variables that hold a connection's secrets.
func SecretVariables() []string {
	return slices.Concat(passwordNames, passphraseNames, privateKeyNames, podTokenNames, podPasswordNames)
}

// variables reads those of a connection. Of several names, the first that is set counts. It keeps the first error.
type variables struct {
	host Host
	err  error
}

func (v *variables) fail(format string, args ...any) {
	v.err = cmp.Or(v.err, fmt.Errorf(format, args...))
}

// first returns nil if none is set.
func (v *variables) first(names ...string) value.Value {
	for _, name := range names {
		if found := v.host.Variables.Variable(name); found != nil {
			return found
		}
	}
	return nil
}

func (v *variables) text(fallback string, names ...string) string {
	if found := v.first(names...); found != nil {
		return value.String(found)
	}
	return fallback
}

func (v *variables) secret(fallback string, names ...string) string {
	secret := v.text(fallback, names...)
	v.host.Variables.Conceal(secret)
	return secret
}

// convert returns nil for an empty text.
func (v *variables) convert(text string, typ value.Type, name string) value.Value {
	if text == "" {
		return nil
	}
	converted, ok := value.Convert(value.Text(text), typ)
	if !ok {
		v.fail("%s must be %s, not %q", name, typ.Article(), text)
		return nil
	}
	return converted
}

func (v *variables) flag(fallback bool, names ...string) bool {
	if found := v.convert(v.text("", names...), value.TypeBool, names[len(names)-1]); found != nil {
		return value.Truthy(found)
	}
	return fallback
}

func (v *variables) number(fallback int, names ...string) int {
	if found, ok := v.convert(v.text("", names...), value.TypeInt, names[len(names)-1]).(value.Int); ok {
		return int(found)
	}
	return fallback
}

// timeout falls back on a setting in seconds, and if that is 0 on the timeout of all connections.
func (v *variables) timeout(setting int, names ...string) time.Duration {
	fallback := cmp.Or(setting, int(v.host.Login.ConnectTimeout.Seconds()))
	return time.Duration(v.number(fallback, names...)) * time.Second
}

func (v *variables) user(names ...string) string {
	if found := v.first(names...); found != nil {
		return value.String(found)
	}
	return cmp.Or(v.host.Variables.RemoteUser(), v.host.Login.User)
}

func (v *variables) cacheDirectory() string {
	return v.text(v.host.Settings.RemoteTemp, "ansible_remote_tmp")
}

// operand reads a name that a program would mistake for an option if it began with a dash.
func (v *variables) operand(fallback string, names ...string) string {
	name := v.text(fallback, names...)
	if name == "" || strings.HasPrefix(name, "-") {
		v.fail("%q cannot be the name of a container or a directory; correct %s", name, names[len(names)-1])
	}
	return name
}

// words is a list in a form that can be compared.
type words string

func wordsOf(list ...string) words {
	if len(list) == 0 {
		return ""
	}
	return words(strings.Join(list, "\x00") + "\x00")
}

func (w words) list() []string {
	list := strings.Split(string(w), "\x00")
	return list[:len(list)-1]
}

// arguments splits a variable as a shell would.
func (v *variables) arguments(fallback, name string) words {
	list, err := shellwords.Split(v.text(fallback, name))
	if err != nil {
		v.fail("%s cannot be split into arguments: %w", name, err)
	}
	return wordsOf(list...)
}

// environment returns a map's entries as NAME=value.
func (v *variables) environment(name string) words {
	found := v.first(name)
	if found == nil {
		return ""
	}
	entries, isMap := value.Convert(found, value.TypeMap)
	if !isMap {
		v.fail("%s must be a map of names to values", name)
		return ""
	}
	var pairs []string
	for key, entry := range entries.(*value.Map).All() {
		pair := key + "=" + value.String(entry)
		if key == "" || strings.Contains(key, "=") || strings.Contains(pair, "\x00") {
			v.fail("%s has the entry %q, which an environment cannot hold", name, key)
		}
		pairs = append(pairs, pair)
	}
	return wordsOf(pairs...)
}
