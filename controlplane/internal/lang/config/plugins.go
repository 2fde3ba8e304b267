package config

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/musterfleet/muster/proto/ansiblename"
)

// PluginPaths are the directories that hold what was written for Ansible, beside those of playbooks and roles.
type PluginPaths struct {
	Library, ModuleUtils                                         []string
	FilterPlugins, TestPlugins, ActionPlugins, LookupPlugins     []string
	CallbackPlugins, VarsPlugins, InventoryPlugins, CachePlugins []string
	// muster runs no plugin of these kinds, and looks only for those that would replace what it does.
	ConnectionPlugins, BecomePlugins, StrategyPlugins []string
}

// ByKind returns the lists of directories under the names that collections give those kinds.
func (p *PluginPaths) ByKind() map[string]*[]string {
	return map[string]*[]string{
		"modules": &p.Library, "module_utils": &p.ModuleUtils,
		"filter": &p.FilterPlugins, "test": &p.TestPlugins, "action": &p.ActionPlugins, "lookup": &p.LookupPlugins,
		"callback": &p.CallbackPlugins, "vars": &p.VarsPlugins, "inventory": &p.InventoryPlugins,
		"cache": &p.CachePlugins, "connection": &p.ConnectionPlugins, "become": &p.BecomePlugins,
		"strategy": &p.StrategyPlugins,
	}
}

func defaultPluginPaths(home string) (paths PluginPaths) {
	for kind, dirs := range paths.ByKind() {
		*dirs = []string{filepath.Join(home, "plugins", kind), "/usr/share/ansible/plugins/" + kind}
	}
	return paths
}

func (p *PluginPaths) pathSettings() []Setting {
	setting := func(name, key string, into *[]string) Setting {
		return Setting{name, defaults, key, "ANSIBLE_" + strings.ToUpper(key), list(into, ":", true)}
	}
	return []Setting{
		setting("DEFAULT_MODULE_PATH", "library", &p.Library),
		setting("DEFAULT_MODULE_UTILS_PATH", "module_utils", &p.ModuleUtils),
		setting("DEFAULT_FILTER_PLUGIN_PATH", "filter_plugins", &p.FilterPlugins),
		setting("DEFAULT_TEST_PLUGIN_PATH", "test_plugins", &p.TestPlugins),
		setting("DEFAULT_ACTION_PLUGIN_PATH", "action_plugins", &p.ActionPlugins),
		setting("DEFAULT_LOOKUP_PLUGIN_PATH", "lookup_plugins", &p.LookupPlugins),
		setting("DEFAULT_CALLBACK_PLUGIN_PATH", "callback_plugins", &p.CallbackPlugins),
		setting("DEFAULT_VARS_PLUGIN_PATH", "vars_plugins", &p.VarsPlugins),
		setting("DEFAULT_INVENTORY_PLUGIN_PATH", "inventory_plugins", &p.InventoryPlugins),
		setting("DEFAULT_CACHE_PLUGIN_PATH", "cache_plugins", &p.CachePlugins),
		setting("DEFAULT_CONNECTION_PLUGIN_PATH", "connection_plugins", &p.ConnectionPlugins),
		setting("BECOME_PLUGIN_PATH", "become_plugins", &p.BecomePlugins),
		setting("DEFAULT_STRATEGY_PLUGIN_PATH", "strategy_plugins", &p.StrategyPlugins),
	}
}

// PluginChoices say which of the plugins that were written for Ansible take part in a run.
type PluginChoices struct {
	Callbacks, Vars, Inventory []string
	// Stdout is the callback that writes the output.
	Stdout string
	// AdHocCallbacks has `muster exec` run callbacks too.
	AdHocCallbacks bool
	// NoSiteCollections leaves out the collections that were installed beside Ansible.
	NoSiteCollections bool
}

func (c *PluginChoices) settings() []Setting {
	return []Setting{
		{"CALLBACKS_ENABLED", defaults, "callbacks_enabled", "ANSIBLE_CALLBACKS_ENABLED", list(&c.Callbacks, ",", false)},
		{"DEFAULT_STDOUT_CALLBACK", defaults, "stdout_callback", "ANSIBLE_STDOUT_CALLBACK", text(&c.Stdout)},
		{
			"DEFAULT_LOAD_CALLBACK_PLUGINS", defaults, "bin_ansible_callbacks", "ANSIBLE_LOAD_CALLBACK_PLUGINS",
			flag(&c.AdHocCallbacks),
		},
		{"VARIABLE_PLUGINS_ENABLED", defaults, "vars_plugins_enabled", "ANSIBLE_VARS_ENABLED", list(&c.Vars, ",", false)},
		{"INVENTORY_ENABLED", "inventory", "enable_plugins", "ANSIBLE_INVENTORY_ENABLED", list(&c.Inventory, ",", false)},
		{
			"COLLECTIONS_SCAN_SYS_PATH", defaults, "collections_scan_sys_path", "ANSIBLE_COLLECTIONS_SCAN_SYS_PATH",
			unless(&c.NoSiteCollections),
		},
	}
}

// Profiles reports whether a callback asks for the times of tasks, which muster lists itself.
func (c *PluginChoices) Profiles() bool { return slices.ContainsFunc(c.Callbacks, profiles) }

// PythonCallbacks lists the enabled callbacks that muster does not have itself.
func (c *PluginChoices) PythonCallbacks() []string {
	return slices.DeleteFunc(slices.Clone(c.Callbacks), profiles)
}

func profiles(callback string) bool {
	return strings.TrimPrefix(callback, "ansible.posix.") == "profile_tasks"
}

// ShowsYAML reports whether the callback for standard output is the one that only shows results as YAML.
func (c *PluginChoices) ShowsYAML() bool {
	return strings.TrimPrefix(c.Stdout, "community.general.") == "yaml"
}

// PythonStdout returns the callback for standard output, or "" if muster writes that output itself.
func (c *PluginChoices) PythonStdout() string {
	if ansiblename.Short(c.Stdout) == "default" || c.ShowsYAML() {
		return ""
	}
	return c.Stdout
}
