// Package config reads ansible.cfg and the ANSIBLE_* variables.
package config

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gopkg.in/ini.v1"

	"github.com/musterfleet/muster/controlplane/internal/project"
	"github.com/musterfleet/muster/controlplane/internal/source"
	"github.com/musterfleet/muster/proto/value"
)

// Settings are those that muster honours, with the environment laid over the file.
type Settings struct {
	// File is the ansible.cfg that was read, if any.
	File string
	// Ignored names the file's settings that muster has no use for.
	Ignored []string

	Inventory, RolesPath, CollectionsPath []string
	Tags, SkipTags                        []string
	VaultIdentities                       []string
	VaultPasswordFile, LogPath            string

	Forks, Timeout                               int
	Gathering, HashBehaviour                     string
	ForceHandlers, Diff, NoColour, ForceColour   bool
	Connection, User, Port, KeyFile              string
	HostKeyChecking                              bool
	SSHProgram, SSHArgs, CommonArgs, ExtraArgs   string
	Become, AskBecomePass, AskPass, AskVaultPass bool
	BecomeMethod, BecomeUser                     string
}

// Setting says where one setting may be written.
type Setting struct {
	Section, Key, Variable string
	// store takes the text, and the directory that relative paths in it start from.
	store func(text, base string) error
}

func text(into *string, choices ...string) func(string, string) error {
	return func(text, _ string) error {
		if *into = text; choices != nil && !slices.Contains(choices, text) {
			return fmt.Errorf("must be one of %s", strings.Join(choices, ", "))
		}
		return nil
	}
}

func typed(typ value.Type, store func(value.Value)) func(string, string) error {
	return func(text, _ string) error {
		v, ok := value.Convert(value.Text(text), typ)
		if !ok {
			return fmt.Errorf("must be %s", typ.Article())
		}
		store(v)
		return nil
	}
}

func flag(into *bool) func(string, string) error {
	return typed(value.TypeBool, func(v value.Value) { *into = bool(v.(value.Bool)) })
}

func number(into *int) func(string, string) error {
	return typed(value.TypeInt, func(v value.Value) { *into = int(v.(value.Int)) })
}

func absolute(path, base string) string {
	return project.SearchPath{base}.Candidates("", os.ExpandEnv(path))[0]
}

func path(into *string) func(string, string) error {
	return func(text, base string) error {
		*into = absolute(text, base)
		return nil
	}
}

func list(into *[]string, separator string, paths bool) func(string, string) error {
	return func(text, base string) error {
		*into = nil
		for item := range strings.SplitSeq(text, separator) {
			if item = strings.TrimSpace(item); item != "" && paths {
				*into = append(*into, absolute(item, base))
			} else if item != "" {
				*into = append(*into, item)
			}
		}
		return nil
	}
}

// Table lists the settings, each tied to its field of s.
func (s *Settings) Table() []Setting {
	const defaults, ssh, become = "defaults", "ssh_connection", "privilege_escalation"
	return []Setting{
		{defaults, "inventory", "ANSIBLE_INVENTORY", list(&s.Inventory, ",", true)},
		{defaults, "roles_path", "ANSIBLE_ROLES_PATH", list(&s.RolesPath, ":", true)},
		{defaults, "collections_path", "ANSIBLE_COLLECTIONS_PATH", list(&s.CollectionsPath, ":", true)},
		{defaults, "vault_identity_list", "ANSIBLE_VAULT_IDENTITY_LIST", list(&s.VaultIdentities, ",", false)},
		{defaults, "vault_password_file", "ANSIBLE_VAULT_PASSWORD_FILE", path(&s.VaultPasswordFile)},
		{defaults, "ask_vault_pass", "ANSIBLE_ASK_VAULT_PASS", flag(&s.AskVaultPass)},
		{defaults, "log_path", "ANSIBLE_LOG_PATH", path(&s.LogPath)},
		{defaults, "forks", "ANSIBLE_FORKS", number(&s.Forks)},
		{defaults, "timeout", "ANSIBLE_TIMEOUT", number(&s.Timeout)},
		{defaults, "gathering", "ANSIBLE_GATHERING", text(&s.Gathering, "implicit", "explicit", "smart")},
		{defaults, "hash_behaviour", "ANSIBLE_HASH_BEHAVIOUR", text(&s.HashBehaviour, "replace", "merge")},
		{defaults, "force_handlers", "ANSIBLE_FORCE_HANDLERS", flag(&s.ForceHandlers)},
		{defaults, "nocolor", "ANSIBLE_NOCOLOR", flag(&s.NoColour)},
		{defaults, "force_color", "ANSIBLE_FORCE_COLOR", flag(&s.ForceColour)},
		{defaults, "transport", "ANSIBLE_TRANSPORT", text(&s.Connection)},
		{defaults, "remote_user", "ANSIBLE_REMOTE_USER", text(&s.User)},
		{defaults, "remote_port", "ANSIBLE_REMOTE_PORT", text(&s.Port)},
		{defaults, "private_key_file", "ANSIBLE_PRIVATE_KEY_FILE", path(&s.KeyFile)},
		{defaults, "ask_pass", "ANSIBLE_ASK_PASS", flag(&s.AskPass)},
		{defaults, "host_key_checking", "ANSIBLE_HOST_KEY_CHECKING", flag(&s.HostKeyChecking)},
		{ssh, "host_key_checking", "ANSIBLE_SSH_HOST_KEY_CHECKING", flag(&s.HostKeyChecking)},
		{ssh, "ssh_executable", "ANSIBLE_SSH_EXECUTABLE", text(&s.SSHProgram)},
		{ssh, "ssh_args", "ANSIBLE_SSH_ARGS", text(&s.SSHArgs)},
		{ssh, "ssh_common_args", "ANSIBLE_SSH_COMMON_ARGS", text(&s.CommonArgs)},
		{ssh, "ssh_extra_args", "ANSIBLE_SSH_EXTRA_ARGS", text(&s.ExtraArgs)},
		{become, "become", "ANSIBLE_BECOME", flag(&s.Become)},
		{become, "become_method", "ANSIBLE_BECOME_METHOD", text(&s.BecomeMethod)},
		{become, "become_user", "ANSIBLE_BECOME_USER", text(&s.BecomeUser)},
		{become, "become_ask_pass", "ANSIBLE_BECOME_ASK_PASS", flag(&s.AskBecomePass)},
		{"tags", "run", "ANSIBLE_RUN_TAGS", list(&s.Tags, ",", false)},
		{"tags", "skip", "ANSIBLE_SKIP_TAGS", list(&s.SkipTags, ",", false)},
		{"diff", "always", "ANSIBLE_DIFF_ALWAYS", flag(&s.Diff)},
	}
}

// Defaults returns the settings where nothing says otherwise.
func Defaults() *Settings {
	return &Settings{
		RolesPath:       []string{project.ExpandHome("~/.ansible/roles"), "/usr/share/ansible/roles", "/etc/ansible/roles"},
		CollectionsPath: []string{project.ExpandHome("~/.ansible/collections"), "/usr/share/ansible/collections"},
		Timeout:         10, HostKeyChecking: true,
	}
}

// Load reads the first ansible.cfg that it finds, and then the environment.
func Load() (*Settings, error) {
	s := Defaults()
	workDir, err := os.Getwd()
	if err != nil {
		return nil, err
	}
	if s.File = s.locate(workDir); s.File != "" {
		if err := s.readFile(); err != nil {
			return nil, err
		}
	}
	for _, setting := range s.Table() {
		if text := os.Getenv(setting.Variable); text != "" {
			if err := setting.store(text, workDir); err != nil {
				return nil, fmt.Errorf("%s %w, not %q", setting.Variable, err, text)
			}
		}
	}
	return s, nil
}

func (s *Settings) locate(workDir string) string {
	var candidates []string
	if named := os.Getenv("ANSIBLE_CONFIG"); named != "" {
		named = absolute(named, workDir)
		candidates = []string{filepath.Join(named, "ansible.cfg"), named}
	}
	local := filepath.Join(workDir, "ansible.cfg")
	for i, path := range append(candidates, local, project.ExpandHome("~/.ansible.cfg"), "/etc/ansible/ansible.cfg") {
		if info, err := os.Stat(path); err != nil || info.IsDir() {
			continue
		}
		// Anybody could have put it there, and it can name programs to run.
		if dir, err := os.Stat(workDir); i == len(candidates) && err == nil && dir.Mode()&0o002 != 0 {
			s.Ignored = append(s.Ignored, "all of "+local+", since its directory is world-writable")
			continue
		}
		return path
	}
	return ""
}

func (s *Settings) readFile() error {
	file, err := source.Read(s.File)
	if err != nil {
		return err
	}
	file.Text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(file.Text)
	parsed, err := ini.LoadSources(ini.LoadOptions{
		InsensitiveKeys: true, IgnoreInlineComment: true, IgnoreContinuation: true, AllowPythonMultilineValues: true, AllowBooleanKeys: true,
	}, []byte(file.Text))
	if err != nil {
		return source.Errorf(source.Pos{File: file}, "%s", strings.TrimSpace(err.Error())).WithHint("write `key = value` lines under a [section]")
	}
	table := s.Table()
	for _, section := range parsed.Sections() {
		for _, key := range section.Keys() {
			i := slices.IndexFunc(table, func(setting Setting) bool { return setting.Section == section.Name() && setting.Key == key.Name() })
			text, _, _ := strings.Cut(key.Value(), " ;")
			if text = strings.TrimSpace(text); i < 0 {
				s.Ignored = append(s.Ignored, fmt.Sprintf("[%s] %s", section.Name(), key.Name()))
			} else if err := table[i].store(text, filepath.Dir(s.File)); err != nil {
				return source.Errorf(lineOf(file, key.Name()), "%s %s, not %q", key.Name(), err, text)
			}
		}
	}
	return nil
}

func lineOf(file *source.File, key string) source.Pos {
	lines := strings.Split(strings.ToLower(file.Text), "\n")
	return source.Pos{File: file, Line: 1 + slices.IndexFunc(lines, func(line string) bool {
		name, _, _ := strings.Cut(line, "=")
		return strings.TrimSpace(name) == key
	})}
}
