package config

import (
	"errors"
	"slices"
	"strings"

	"github.com/musterfleet/muster/proto/value"
)

// Results says how the results of tasks are written.
type Results struct {
	// Format is json or yaml, and empty for json.
	Format string
	// Pretty is nil where the format decides.
	Pretty *bool
	Indent int
}

// ShowsYAML reports whether results are to be written as YAML.
func (b *Behaviour) ShowsYAML() bool { return b.Results.Format == "yaml" || b.Plugins.ShowsYAML() }

// URLLookup holds, by name, the options of the url lookup that have been given other defaults.
type URLLookup map[string]string

// carried lists the settings that a rollout takes along. Of two for one field, the later is the stronger.
func (s *Settings) carried() []Setting {
	return slices.Concat(s.further(), s.urlSettings(), s.becomeSettings(), s.Connections.settings(), s.table())
}

func (b *Behaviour) further() []Setting {
	return []Setting{
		{"reconnection_retries", "connection", "retries", "", number(&b.LoginRetries)},
		{"remote_tmp", defaults, "remote_tmp", "ANSIBLE_REMOTE_TEMP", text(&b.RemoteTemp)},
		{"VARIABLE_PRECEDENCE", defaults, "precedence", "ANSIBLE_PRECEDENCE", precedence(&b.Precedence)},
		{"async_dir", defaults, "async_dir", "ANSIBLE_ASYNC_DIR", text(&b.AsyncDir)},
		{"FACTS_MODULES", defaults, "facts_modules", "ANSIBLE_FACTS_MODULES", list(&b.FactsModules, ",", false)},
		{
			"BECOME_ALLOW_SAME_USER", "privilege_escalation", "become_allow_same_user", "ANSIBLE_BECOME_ALLOW_SAME_USER",
			flag(&b.BecomeSameUser),
		},
		{"VAULT_ENCRYPT_SALT", defaults, "vault_encrypt_salt", "ANSIBLE_VAULT_ENCRYPT_SALT", text(&b.VaultSalt)},
		{
			"DUPLICATE_YAML_DICT_KEY", defaults, "duplicate_dict_key", "ANSIBLE_DUPLICATE_YAML_DICT_KEY",
			text(&b.DuplicateKeys, "warn", "error", "ignore"),
		},
		{
			"use_extra_vars", "inventory_plugins", "use_extra_vars", "ANSIBLE_INVENTORY_USE_EXTRA_VARS",
			flag(&b.InventoryUsesExtraVars),
		},
		{
			"result_format", defaults, "callback_result_format", "ANSIBLE_CALLBACK_RESULT_FORMAT",
			text(&b.Results.Format, "json", "yaml"),
		},
		{
			"pretty_results", defaults, "callback_format_pretty", "ANSIBLE_CALLBACK_FORMAT_PRETTY",
			optionalFlag(&b.Results.Pretty),
		},
		{
			"result_indentation", defaults, "callback_result_indentation", "ANSIBLE_CALLBACK_RESULT_INDENTATION",
			number(&b.Results.Indent),
		},
	}
}

// ofCommands lists the settings that only stand in for a flag of one command.
func (s *Settings) ofCommands() []Setting {
	return []Setting{
		{"DEFAULT_MODULE_ARGS", defaults, "module_args", "ANSIBLE_MODULE_ARGS", text(&s.AdHocArguments)},
		{"INVENTORY_EXPORT", "inventory", "export", "ANSIBLE_INVENTORY_EXPORT", flag(&s.ExportInventory)},
	}
}

func (b *Behaviour) urlSettings() (table []Setting) {
	for _, names := range [][3]string{
		{"force", "force", "FORCE"},
		{"timeout", "timeout", "TIMEOUT"},
		{"http_agent", "agent", "AGENT"},
		{"force_basic_auth", "force_basic_auth", "FORCE_BASIC_AUTH"},
		{"follow_redirects", "follow_redirects", "FOLLOW_REDIRECTS"},
		{"ca_path", "ca_path", "CA_PATH"},
		{"unredirected_headers", "unredirected_headers", "UNREDIR_HEADERS"},
		{"unix_socket", "unix_socket", "UNIX_SOCKET"},
		{"ciphers", "ciphers", "CIPHERS"},
		{"use_netrc", "use_netrc", "USE_NETRC"},
	} {
		option, key, variable := names[0], names[1], "ANSIBLE_LOOKUP_URL_"+names[2]
		table = append(table, Setting{"url." + option, "url_lookup", key, variable, b.URLLookup.field(option)})
	}
	return table
}

func (u *URLLookup) field(option string) field {
	return field{
		store: func(text, _ string) error {
			if *u == nil {
				*u = URLLookup{}
			}
			(*u)[option] = text
			return nil
		},
		load: func() value.Value { return text(new((*u)[option])).load() },
	}
}

func precedence(into *[]string) field {
	const known = "all_inventory, groups_inventory, all_plugins_inventory, all_plugins_play, " +
		"groups_plugins_inventory, groups_plugins_play"
	return field{
		store: func(text, _ string) error {
			if !among(known)(text) {
				return errors.New("must list some of " + known)
			}
			*into = items(text)
			return nil
		},
		load: func() value.Value {
			if *into == nil {
				return value.Texts(items(known))
			}
			return value.Texts(*into)
		},
	}
}

func optionalFlag(into **bool) field {
	store := func(v value.Value) { *into = new(value.Truthy(v)) }
	return typed(value.TypeBool, store, func() value.Value {
		if *into == nil {
			return value.Null{}
		}
		return value.Bool(**into)
	})
}

// given returns what the file or the environment says under a key of [loader.written], and marks it as used.
func (l *loader) given(key string) string {
	e := l.written[key]
	if e == nil {
		return ""
	}
	e.used = true
	return e.text
}

// splitKey takes "[section] key" apart. It fails for the name of a variable.
func splitKey(written string) (section, key string, inFile bool) {
	return strings.Cut(strings.TrimPrefix(written, "["), "] ")
}
