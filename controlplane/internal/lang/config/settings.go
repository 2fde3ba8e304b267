package config

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"

	"github.com/musterfleet/muster/controlplane/internal/compile/project"
	"github.com/musterfleet/muster/proto/value"
)

// Settings are those that muster honours, with the environment laid over the file.
type Settings struct {
	// File is the ansible.cfg that was read, if any.
	File string
	// Ignored names the settings that muster has no use for.
	Ignored []string
	// Unsupported is the error for those that muster cannot honour, and that must therefore stop a run.
	Unsupported error
	// Carried holds, as NAME=text, the settings of [Behaviour] that were given. A rollout takes them along.
	Carried []string
	// origins says where each setting that was given came from.
	origins map[string]string
	Behaviour

	Inventory, RolesPath, CollectionsPath []string
	PluginPaths
	PlaybookDir    string
	Tags, SkipTags []string

	VaultIdentities                                      []string
	VaultPasswordFile, VaultIdentity, VaultEncryptWith   string
	LoginPasswordFile, BecomePasswordFile                string
	AskBecomePass, AskPass, AskVaultPass, MatchVaultName bool

	Forks, Timeout                             int
	Gathering, HashBehaviour, AdHocModule      string
	ForceHandlers, Diff                        bool
	Connection, User, Port, KeyFile            string
	HostKeyChecking                            bool
	SSHProgram, SSHArgs, CommonArgs, ExtraArgs string
	Become                                     bool
	BecomeMethod, BecomeUser                   string

	BecomePassword, AdHocArguments string
	ExportInventory                bool

	Verbosity                                  int
	NoColour, ForceColour, HideSkipped, HideOK bool
	LogPath, RetryDir                          string
	RetryFiles                                 bool

	FactCache FactCache
	Galaxy    Galaxy
}

// Behaviour holds the settings that change what a playbook means.
type Behaviour struct {
	// These stand in for keywords that a play leaves out.
	AnyErrorsFatal, NoLog, Debugger  bool
	TaskTimeout                      int
	Strategy, BecomeExe, BecomeFlags string

	Managed, Shell, Interpreter, RemoteTemp                string
	PrivateRoleVars, NoInjectedFacts, AllowMissingHandlers bool
	LoginRetries                                           int

	// RolePrivacySet says that PrivateRoleVars was given. It then holds for include_role too.
	RolePrivacySet bool

	// FactsModules gather facts. None means setup.
	FactsModules []string

	BecomeSameUser                     bool
	Sudo, Su, Doas                     BecomeMethod
	AsyncDir, VaultSalt, DuplicateKeys string
	// NoEmptyInventory makes an error of an inventory directory that holds no source.
	NoEmptyInventory       bool
	InventoryUsesExtraVars bool
	Precedence             []string
	URLLookup              URLLookup
	Results                Results

	PatternMismatch, GroupNames        string
	IgnoredExtensions, IgnoredPatterns []string

	Plugins     PluginChoices
	Connections Connections

	// PublicVariables are no secrets, though a vault holds them.
	PublicVariables []string
}

// FactCache says where facts outlive a run.
type FactCache struct {
	Kind, Dir, Prefix string
	// Seconds is how long they stay fresh; 0 is for ever.
	Seconds int
}

// Galaxy says where roles and collections come from.
type Galaxy struct {
	URL      string
	Insecure bool
	Seconds  int
	// TokenPath is the file with the token for a server that has no section.
	TokenPath string
	// Servers, if any, replace URL.
	Servers []*GalaxyServer
	// Unsupported is the error for the settings that must stop an installation of collections.
	Unsupported error
	names       []string
}

// GalaxyServer is one [galaxy_server.NAME] section.
type GalaxyServer struct {
	Name, URL, Token, Username, Password, AuthURL, ClientID, ClientSecret string

	Insecure bool
	Seconds  int
}

// Setting says where one setting may be written.
type Setting struct {
	// Name is what the config lookup calls it.
	Name, Section, Key, Variable string
	field
}

const defaults, ssh, become = "defaults", "ssh_connection", "privilege_escalation"

// Table lists the settings, each tied to its field of s.
func (s *Settings) Table() []Setting { return slices.Concat(s.local(), s.ofCommands(), s.carried()) }

func (s *Settings) local() []Setting {
	return append(s.pathSettings(), []Setting{
		{"DEFAULT_HOST_LIST", defaults, "inventory", "ANSIBLE_INVENTORY", list(&s.Inventory, ",", true)},
		{"DEFAULT_ROLES_PATH", defaults, "roles_path", "ANSIBLE_ROLES_PATH", list(&s.RolesPath, ":", true)},
		{
			"COLLECTIONS_PATHS",
			defaults,
			"collections_paths",
			"ANSIBLE_COLLECTIONS_PATHS",
			list(&s.CollectionsPath, ":", true),
		},
		{
			"COLLECTIONS_PATHS",
			defaults,
			"collections_path",
			"ANSIBLE_COLLECTIONS_PATH",
			list(&s.CollectionsPath, ":", true),
		},
		{"PLAYBOOK_DIR", defaults, "playbook_dir", "ANSIBLE_PLAYBOOK_DIR", path(&s.PlaybookDir)},
		{"TAGS_RUN", "tags", "run", "ANSIBLE_RUN_TAGS", list(&s.Tags, ",", false)},
		{"TAGS_SKIP", "tags", "skip", "ANSIBLE_SKIP_TAGS", list(&s.SkipTags, ",", false)},

		{
			"DEFAULT_VAULT_IDENTITY_LIST",
			defaults,
			"vault_identity_list",
			"ANSIBLE_VAULT_IDENTITY_LIST",
			list(&s.VaultIdentities, ",", false),
		},
		{
			"DEFAULT_VAULT_PASSWORD_FILE",
			defaults,
			"vault_password_file",
			"ANSIBLE_VAULT_PASSWORD_FILE",
			path(&s.VaultPasswordFile),
		},
		{"DEFAULT_VAULT_IDENTITY", defaults, "vault_identity", "ANSIBLE_VAULT_IDENTITY", text(&s.VaultIdentity)},
		{
			"DEFAULT_VAULT_ENCRYPT_IDENTITY",
			defaults,
			"vault_encrypt_identity",
			"ANSIBLE_VAULT_ENCRYPT_IDENTITY",
			text(&s.VaultEncryptWith),
		},
		{"DEFAULT_VAULT_ID_MATCH", defaults, "vault_id_match", "ANSIBLE_VAULT_ID_MATCH", flag(&s.MatchVaultName)},
		{"DEFAULT_ASK_VAULT_PASS", defaults, "ask_vault_pass", "ANSIBLE_ASK_VAULT_PASS", flag(&s.AskVaultPass)},
		{"DEFAULT_ASK_PASS", defaults, "ask_pass", "ANSIBLE_ASK_PASS", flag(&s.AskPass)},
		{
			"CONNECTION_PASSWORD_FILE",
			defaults,
			"connection_password_file",
			"ANSIBLE_CONNECTION_PASSWORD_FILE",
			path(&s.LoginPasswordFile),
		},
		{
			"BECOME_PASSWORD_FILE",
			defaults,
			"become_password_file",
			"ANSIBLE_BECOME_PASSWORD_FILE",
			path(&s.BecomePasswordFile),
		},

		{"DEFAULT_FORKS", defaults, "forks", "ANSIBLE_FORKS", number(&s.Forks)},
		{
			"DEFAULT_GATHERING",
			defaults,
			"gathering",
			"ANSIBLE_GATHERING",
			text(&s.Gathering, "implicit", "explicit", "smart"),
		},
		{
			"DEFAULT_HASH_BEHAVIOUR",
			defaults,
			"hash_behaviour",
			"ANSIBLE_HASH_BEHAVIOUR",
			text(&s.HashBehaviour, "replace", "merge"),
		},
		{"DEFAULT_FORCE_HANDLERS", defaults, "force_handlers", "ANSIBLE_FORCE_HANDLERS", flag(&s.ForceHandlers)},
		{"DEFAULT_MODULE_NAME", defaults, "module_name", "", text(&s.AdHocModule)},
		{"CACHE_PLUGIN", defaults, "fact_caching", "ANSIBLE_CACHE_PLUGIN", text(&s.FactCache.Kind)},
		{
			"CACHE_PLUGIN_CONNECTION",
			defaults,
			"fact_caching_connection",
			"ANSIBLE_CACHE_PLUGIN_CONNECTION",
			path(&s.FactCache.Dir),
		},
		{
			"CACHE_PLUGIN_PREFIX",
			defaults,
			"fact_caching_prefix",
			"ANSIBLE_CACHE_PLUGIN_PREFIX",
			text(&s.FactCache.Prefix),
		},
		{
			"CACHE_PLUGIN_TIMEOUT",
			defaults,
			"fact_caching_timeout",
			"ANSIBLE_CACHE_PLUGIN_TIMEOUT",
			number(&s.FactCache.Seconds),
		},

		{"DEFAULT_TRANSPORT", defaults, "transport", "ANSIBLE_TRANSPORT", text(&s.Connection)},
		{"DEFAULT_TIMEOUT", defaults, "timeout", "ANSIBLE_TIMEOUT", number(&s.Timeout)},
		{"DEFAULT_REMOTE_USER", defaults, "remote_user", "ANSIBLE_REMOTE_USER", text(&s.User)},
		{"DEFAULT_REMOTE_PORT", defaults, "remote_port", "ANSIBLE_REMOTE_PORT", text(&s.Port)},
		{"DEFAULT_PRIVATE_KEY_FILE", defaults, "private_key_file", "ANSIBLE_PRIVATE_KEY_FILE", path(&s.KeyFile)},
		{"HOST_KEY_CHECKING", defaults, "host_key_checking", "ANSIBLE_HOST_KEY_CHECKING", flag(&s.HostKeyChecking)},
		{"host_key_checking", ssh, "host_key_checking", "ANSIBLE_SSH_HOST_KEY_CHECKING", flag(&s.HostKeyChecking)},
		{"timeout", ssh, "timeout", "ANSIBLE_SSH_TIMEOUT", number(&s.Timeout)},
		{"ssh_executable", ssh, "ssh_executable", "ANSIBLE_SSH_EXECUTABLE", text(&s.SSHProgram)},
		{"ssh_args", ssh, "ssh_args", "ANSIBLE_SSH_ARGS", text(&s.SSHArgs)},
		{"ssh_common_args", ssh, "ssh_common_args", "ANSIBLE_SSH_COMMON_ARGS", text(&s.CommonArgs)},
		{"ssh_extra_args", ssh, "ssh_extra_args", "ANSIBLE_SSH_EXTRA_ARGS", text(&s.ExtraArgs)},
		{"DEFAULT_BECOME", become, "become", "ANSIBLE_BECOME", flag(&s.Become)},
		{"DEFAULT_BECOME_METHOD", become, "become_method", "ANSIBLE_BECOME_METHOD", text(&s.BecomeMethod)},
		{"DEFAULT_BECOME_USER", become, "become_user", "ANSIBLE_BECOME_USER", text(&s.BecomeUser)},
		{"DEFAULT_BECOME_ASK_PASS", become, "become_ask_pass", "ANSIBLE_BECOME_ASK_PASS", flag(&s.AskBecomePass)},

		{"DEFAULT_VERBOSITY", defaults, "verbosity", "ANSIBLE_VERBOSITY", number(&s.Verbosity)},
		{"DIFF_ALWAYS", "diff", "always", "ANSIBLE_DIFF_ALWAYS", flag(&s.Diff)},
		{"ANSIBLE_NOCOLOR", defaults, "nocolor", "ANSIBLE_NOCOLOR", flag(&s.NoColour)},
		{"ANSIBLE_FORCE_COLOR", defaults, "force_color", "ANSIBLE_FORCE_COLOR", flag(&s.ForceColour)},
		{
			"DISPLAY_SKIPPED_HOSTS",
			defaults,
			"display_skipped_hosts",
			"ANSIBLE_DISPLAY_SKIPPED_HOSTS",
			unless(&s.HideSkipped),
		},
		{"display_ok_hosts", defaults, "display_ok_hosts", "ANSIBLE_DISPLAY_OK_HOSTS", unless(&s.HideOK)},
		{"DEFAULT_LOG_PATH", defaults, "log_path", "ANSIBLE_LOG_PATH", path(&s.LogPath)},
		{"RETRY_FILES_ENABLED", defaults, "retry_files_enabled", "ANSIBLE_RETRY_FILES_ENABLED", flag(&s.RetryFiles)},
		{
			"RETRY_FILES_SAVE_PATH",
			defaults,
			"retry_files_save_path",
			"ANSIBLE_RETRY_FILES_SAVE_PATH",
			path(&s.RetryDir),
		},

		{"GALAXY_SERVER", "galaxy", "server", "ANSIBLE_GALAXY_SERVER", text(&s.Galaxy.URL)},
		{
			"GALAXY_SERVER_LIST",
			"galaxy",
			"server_list",
			"ANSIBLE_GALAXY_SERVER_LIST",
			list(&s.Galaxy.names, ",", false),
		},
		{
			"GALAXY_SERVER_TIMEOUT",
			"galaxy",
			"server_timeout",
			"ANSIBLE_GALAXY_SERVER_TIMEOUT",
			number(&s.Galaxy.Seconds),
		},
		{"GALAXY_IGNORE_CERTS", "galaxy", "ignore_certs", "ANSIBLE_GALAXY_IGNORE", flag(&s.Galaxy.Insecure)},
		{"GALAXY_TOKEN_PATH", "galaxy", "token_path", "ANSIBLE_GALAXY_TOKEN_PATH", path(&s.Galaxy.TokenPath)},
	}...)
}

func (b *Behaviour) table() []Setting {
	return append(b.Plugins.settings(), []Setting{
		{"PUBLIC_VARIABLES", "muster", "public_variables", "", list(&b.PublicVariables, ",", false)},
		{"ANY_ERRORS_FATAL", defaults, "any_errors_fatal", "ANSIBLE_ANY_ERRORS_FATAL", flag(&b.AnyErrorsFatal)},
		{"DEFAULT_NO_LOG", defaults, "no_log", "ANSIBLE_NO_LOG", flag(&b.NoLog)},
		{"ENABLE_TASK_DEBUGGER", defaults, "enable_task_debugger", "ANSIBLE_ENABLE_TASK_DEBUGGER", flag(&b.Debugger)},
		{"TASK_TIMEOUT", defaults, "task_timeout", "ANSIBLE_TASK_TIMEOUT", number(&b.TaskTimeout)},
		{"DEFAULT_STRATEGY", defaults, "strategy", "ANSIBLE_STRATEGY", text(&b.Strategy)},
		{"DEFAULT_BECOME_EXE", become, "become_exe", "ANSIBLE_BECOME_EXE", text(&b.BecomeExe)},
		{"DEFAULT_BECOME_FLAGS", become, "become_flags", "ANSIBLE_BECOME_FLAGS", text(&b.BecomeFlags)},
		{"DEFAULT_MANAGED_STR", defaults, "ansible_managed", "", text(&b.Managed)},
		{"DEFAULT_EXECUTABLE", defaults, "executable", "ANSIBLE_EXECUTABLE", text(&b.Shell)},
		{"INTERPRETER_PYTHON", defaults, "interpreter_python", "ANSIBLE_PYTHON_INTERPRETER", text(&b.Interpreter)},
		{"remote_tmp", defaults, "remote_tmp", "ANSIBLE_REMOTE_TMP", text(&b.RemoteTemp)},
		{
			"DEFAULT_PRIVATE_ROLE_VARS",
			defaults,
			"private_role_vars",
			"ANSIBLE_PRIVATE_ROLE_VARS",
			noting(&b.RolePrivacySet, flag(&b.PrivateRoleVars)),
		},
		{
			"INJECT_FACTS_AS_VARS",
			defaults,
			"inject_facts_as_vars",
			"ANSIBLE_INJECT_FACT_VARS",
			unless(&b.NoInjectedFacts),
		},
		{
			"ERROR_ON_MISSING_HANDLER",
			defaults,
			"error_on_missing_handler",
			"ANSIBLE_ERROR_ON_MISSING_HANDLER",
			unless(&b.AllowMissingHandlers),
		},
		{"reconnection_retries", ssh, "retries", "ANSIBLE_SSH_RETRIES", number(&b.LoginRetries)},
		{
			"HOST_PATTERN_MISMATCH",
			"inventory",
			"host_pattern_mismatch",
			"ANSIBLE_HOST_PATTERN_MISMATCH",
			text(&b.PatternMismatch, "warning", "error", "ignore"),
		},
		{
			"TRANSFORM_INVALID_GROUP_CHARS",
			defaults,
			"force_valid_group_names",
			"ANSIBLE_TRANSFORM_INVALID_GROUP_CHARS",
			text(&b.GroupNames, "never", "ignore", "always", "silently"),
		},
		{
			"INVENTORY_IGNORE_EXTS",
			defaults,
			"inventory_ignore_extensions",
			"ANSIBLE_INVENTORY_IGNORE",
			list(&b.IgnoredExtensions, ",", false),
		},
		{
			"INVENTORY_ANY_UNPARSED_IS_FAILED",
			"inventory",
			"any_unparsed_is_failed",
			"ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED",
			flag(&b.NoEmptyInventory),
		},
		{"INVENTORY_IGNORE_EXTS", "inventory", "ignore_extensions", "", list(&b.IgnoredExtensions, ",", false)},
		{
			"INVENTORY_IGNORE_PATTERNS",
			defaults,
			"inventory_ignore_patterns",
			"ANSIBLE_INVENTORY_IGNORE_REGEX",
			list(&b.IgnoredPatterns, ",", false),
		},
		{"INVENTORY_IGNORE_PATTERNS", "inventory", "ignore_patterns", "", list(&b.IgnoredPatterns, ",", false)},
	}...)
}

// Defaults returns the settings where nothing says otherwise.
func Defaults() *Settings { return defaultsUnder(cmp.Or(os.Getenv("ANSIBLE_HOME"), "~/.ansible")) }

func defaultsUnder(home string) *Settings {
	home = project.ExpandHome(home)
	return &Settings{
		PluginPaths:     defaultPluginPaths(home),
		RolesPath:       []string{filepath.Join(home, "roles"), "/usr/share/ansible/roles", "/etc/ansible/roles"},
		CollectionsPath: []string{filepath.Join(home, "collections"), "/usr/share/ansible/collections"},
		Timeout:         10,
		HostKeyChecking: true,
		VaultIdentity:   "default",
		AdHocModule:     "command",
		Gathering:       "implicit",
		HashBehaviour:   "replace",
		BecomeMethod:    "sudo",
		BecomeUser:      "root",
		Behaviour: Behaviour{
			Strategy:        "linear",
			Managed:         "Ansible managed",
			PatternMismatch: "warning",
			GroupNames:      "never",
			Plugins:         PluginChoices{Vars: []string{"host_group_vars"}},
		},
		FactCache: FactCache{Kind: "memory", Seconds: 86400},
		Galaxy: Galaxy{
			URL:       "https://galaxy.ansible.com",
			Seconds:   60,
			TokenPath: filepath.Join(home, "galaxy_token"),
		},
	}
}

// Lookup returns the value of a setting, by the name that Ansible gives it.
func (s *Settings) Lookup(name string) (value.Value, bool) {
	if name == "CONFIG_FILE" {
		return text(&s.File).load(), true
	}
	table := s.Table()
	i := slices.IndexFunc(table, func(setting Setting) bool { return setting.Name == name })
	if i < 0 {
		return nil, false
	}
	return table[i].load(), true
}
