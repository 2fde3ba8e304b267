package config

import (
	"errors"
	"slices"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/proto/ansiblename"
	"github.com/musterfleet/muster/proto/value"
)

// Refusal is a setting that muster cannot honour, and that would change what a run does.
type Refusal struct {
	// Keys are "[section] key", and the names of variables. The last that is given counts.
	Keys []string
	// Allowed says which values change nothing, and Hint what to do about the others.
	Allowed, Hint string

	harmless func(text string) bool
}

func refuse(keys, allowed string, harmless func(string) bool, hint string) Refusal {
	return Refusal{Keys: strings.Split(keys, ", "), Allowed: allowed, Hint: hint, harmless: harmless}
}

// Refusals lists the settings that stop a run.
func Refusals() []Refusal {
	const (
		usualExtensions = ".yml, .yaml, .json"
		asSSH           = "paramiko is served by ssh here; "
	)
	return []Refusal{
		refuse("[defaults] playbook_vars_root, ANSIBLE_PLAYBOOK_VARS_ROOT", "top", among("top"),
			"remove it, and keep group_vars and host_vars beside the inventory"),
		refuse("[defaults] jinja2_extensions, ANSIBLE_JINJA2_EXTENSIONS", "do and loopcontrols",
			among("jinja2.ext.do, jinja2.ext.loopcontrols, jinja2.ext.ExprStmtExtension, "+
				"jinja2.ext.LoopControlExtension"),
			"only jinja2.ext.do and jinja2.ext.loopcontrols are built in; remove the others"),
		refuse("[defaults] plugin_filters_cfg", "", never,
			"muster would run the modules that the file rejects; remove it, and check for them in review"),
		refuse("[defaults] yaml_valid_extensions, ANSIBLE_YAML_FILENAME_EXT", usualExtensions, exactly(usualExtensions),
			"remove it, and end the names of variable files, and of no others, in .yml, .yaml or .json"),
		refuse("[inventory_plugin_yaml] yaml_valid_extensions, ANSIBLE_INVENTORY_PLUGIN_EXTS", usualExtensions,
			exactly(usualExtensions),
			"remove it; muster tells a YAML inventory by its content, and skips what ignore_extensions lists"),
		refuse("[defaults] module_ignore_exts, ANSIBLE_MODULE_IGNORE_EXTS", "", never,
			"remove it, and move the files that are no modules out of the library"),
		refuse("[defaults] allow_embedded_templates, ANSIBLE_ALLOW_EMBEDDED_TEMPLATES", "true", is(true),
			"muster renders them; remove it"),
		refuse("[defaults] collections_on_ansible_version_mismatch, ANSIBLE_COLLECTIONS_ON_ANSIBLE_VERSION_MISMATCH",
			"warning and ignore", among("warning, ignore"), "muster does not check requires_ansible; remove it"),
		refuse("[defaults] poll_interval, ANSIBLE_POLL_INTERVAL", "any but 0",
			func(text string) bool { return text != "0" },
			"give `poll: 0` to the tasks that are to be left running"),
		refuse("[selinux] special_context_filesystems, ANSIBLE_SELINUX_SPECIAL_FS", "the default ones",
			among("fuse, nfs, vboxsf, ramfs, 9p, vfat"),
			"remove it, and give the tasks on such file systems no SELinux context"),
		refuse("[sudo_become_plugin] chdir, ANSIBLE_SUDO_CHDIR", "", never, "add --chdir to become_flags"),
		refuse("[ssh_connection] pkcs11_provider, ANSIBLE_PKCS11_PROVIDER", "", never,
			"add `-o PKCS11Provider=...` to ssh_common_args"),
		refuse("ANSIBLE_PRIVATE_KEY", "", never, "add the key to an ssh-agent, or name its file with --private-key"),
		refuse("[paramiko_connection] proxy_command, ANSIBLE_PARAMIKO_PROXY_COMMAND", "", never,
			asSSH+"add `-o ProxyCommand=...` to ssh_common_args"),
		refuse("[paramiko_connection] remote_user, ANSIBLE_PARAMIKO_REMOTE_USER", "", never,
			asSSH+"set remote_user under [defaults]"),
		refuse("[paramiko_connection] remote_port, ANSIBLE_REMOTE_PARAMIKO_PORT", "22", among("22"),
			asSSH+"set remote_port under [defaults]"),
		refuse("[paramiko_connection] private_key_file, ANSIBLE_PARAMIKO_PRIVATE_KEY_FILE", "", never,
			asSSH+"set private_key_file under [defaults]"),
		refuse("[paramiko_connection] host_key_checking, ANSIBLE_PARAMIKO_HOST_KEY_CHECKING", "false", is(false),
			asSSH+"set host_key_checking under [defaults]"),
		refuse("[url_lookup] use_gssapi, ANSIBLE_LOOKUP_URL_USE_GSSAPI", "false", is(false),
			"remove it, and run curl --negotiate through the pipe lookup"),
	}
}

// GalaxyRefusals lists the settings that stop the installation of collections.
func GalaxyRefusals() []Refusal {
	return []Refusal{
		refuse("[galaxy] gpg_keyring, ANSIBLE_GALAXY_GPG_KEYRING", "", never,
			"muster checks no signatures; install with ansible-galaxy, or set disable_gpg_verify"),
	}
}

func never(string) bool { return false }

func is(wanted bool) func(string) bool {
	return func(text string) bool {
		v, ok := value.Convert(value.Text(text), value.TypeBool)
		return ok && v == value.Bool(wanted)
	}
}

// items also reads a list that is written as Python's, which is how `ansible-config init` has some.
func items(text string) (all []string) {
	for _, item := range strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(",[]'\" \n", r) }) {
		all = append(all, ansiblename.Short(item))
	}
	return all
}

func among(allowed string) func(string) bool {
	return func(text string) bool {
		foreign := func(item string) bool { return !slices.Contains(items(allowed), item) }
		return !slices.ContainsFunc(items(text), foreign)
	}
}

func exactly(wanted string) func(string) bool {
	return func(text string) bool { return among(wanted)(text) && among(text)(wanted) }
}

// refuse notes what cannot be honoured. It fails nothing itself, since commands such as `muster vault` need not care.
func (l *loader) refuse() {
	l.Unsupported = errors.Join(l.Unsupported, l.refused(Refusals()))
	unverified := l.lastGiven([]string{"[galaxy] disable_gpg_verify", "ANSIBLE_GALAXY_DISABLE_GPG_VERIFY"})
	if !is(true)(l.given(unverified)) {
		l.Galaxy.Unsupported = l.refused(GalaxyRefusals())
	}
}

func (l *loader) lastGiven(keys []string) (last string) {
	for _, key := range keys {
		if l.given(key) != "" {
			last = key
		}
	}
	return last
}

func (l *loader) refused(refusals []Refusal) error {
	var errs []error
	for _, refusal := range refusals {
		last := l.lastGiven(refusal.Keys)
		if last == "" || refusal.harmless(l.given(last)) {
			continue
		}
		pos := source.Pos{}
		if section, key, inFile := splitKey(last); inFile {
			pos = lineOf(l.file, section, key)
		}
		errs = append(errs, refusalAt(pos, last, refusal.Hint))
	}
	return errors.Join(errs...)
}

// refusalAt leaves out the value, which may be a key or a password.
func refusalAt(pos source.Pos, key, hint string) error {
	return source.Errorf(pos, "muster cannot honour %s, and the run would differ without it", key).WithHint(hint)
}
