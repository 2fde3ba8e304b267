package transport

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/musterfleet/muster/proto/shellwords"
	"github.com/musterfleet/muster/proto/value"
)

// SSHOptions is the part of a [Target] that only ssh reads. What is empty is left to its own configuration.
type SSHOptions struct {
	Port, KeyFile string
	// PrivateKey is the key itself, in place of KeyFile. Passphrase opens either.
	PrivateKey, Passphrase string
	// PasswordPrompt, if set, is a part of the prompts that Password answers.
	Password, PasswordPrompt string
	// These are further arguments, as a shell would split them.
	Arguments, CommonArguments, ExtraArguments string
	SkipHostKeyCheck                           bool
	// Retries is how many more times to try a host that does not answer.
	Retries int
}

func readSSH(v *variables) Target {
	login, settings := v.host.Login, v.host.Settings
	return Target{
		Address:        v.text(v.host.Name, "ansible_ssh_host", "ansible_host"),
		User:           v.user("ansible_ssh_user", "ansible_user"),
		Program:        v.text(login.Program, "ansible_ssh_executable"),
		CacheDirectory: v.cacheDirectory(),
		ConnectTimeout: v.timeout(0, "ansible_ssh_timeout", "ansible_timeout"),
		SSH: SSHOptions{
			Port:       readPort(v),
			KeyFile:    v.text(login.KeyFile, "ansible_ssh_private_key_file", "ansible_private_key_file"),
			PrivateKey: v.secret("", privateKeyNames...),
			Passphrase: v.secret(settings.Connections.Passphrase, passphraseNames...),
			Password:   v.secret(login.Password, passwordNames...),
			PasswordPrompt: v.text(settings.Connections.PasswordPrompt,
				"ansible_ssh_password_prompt", "ansible_sshpass_prompt"),
			Arguments:       v.text(login.Arguments, "ansible_ssh_args"),
			CommonArguments: v.text(login.CommonArguments, "ansible_ssh_common_args"),
			ExtraArguments:  v.text(login.ExtraArguments, "ansible_ssh_extra_args"),
			SkipHostKeyCheck: !v.flag(!login.SkipHostKeyCheck,
				"ansible_ssh_host_key_checking", "ansible_host_key_checking"),
			Retries: v.number(settings.LoginRetries, "ansible_ssh_retries"),
		},
	}
}

func readPort(v *variables) string {
	var text string
	if found := v.first("ansible_ssh_port", "ansible_port"); found != nil {
		text = value.String(found)
	} else {
		text = v.host.Variables.Port()
	}
	if port := v.convert(text, value.TypeInt, "ansible_port"); port != nil {
		return value.String(port)
	}
	return v.host.Login.Port
}

// SSHArguments returns ssh's options for a target. ssh keeps an option's first value, so the order is Ansible's:
// ssh_args, what the host's variables say, and then ssh_common_args and ssh_extra_args.
func SSHArguments(target Target) ([]string, error) {
	options := target.SSH
	first, firstErr := shellwords.Split(options.Arguments)
	common, commonErr := shellwords.Split(options.CommonArguments)
	extra, extraErr := shellwords.Split(options.ExtraArguments)
	if err := cmp.Or(firstErr, commonErr, extraErr); err != nil {
		line := options.Arguments + " " + options.CommonArguments + " " + options.ExtraArguments
		return nil, fmt.Errorf("the ssh arguments %q cannot be split: %w", line, err)
	}

	var own []string
	if options.SkipHostKeyCheck {
		own = append(own, "-o", "StrictHostKeyChecking=no")
	}
	for _, option := range [][2]string{{"-p", options.Port}, {"-i", options.KeyFile}, {"-l", target.User}} {
		if option[1] != "" {
			own = append(own, option[:]...)
		}
	}
	if options.Password == "" {
		own = append(own, "-o", "PasswordAuthentication=no", "-o", "KbdInteractiveAuthentication=no")
	}
	own = append(own, "-o", "ConnectTimeout="+strconv.Itoa(int(target.ConnectTimeout.Seconds())))

	last := []string{"-o", "RemoteCommand=none", "-T"}
	if options.Password != "" {
		last = append(last, "-o", "NumberOfPasswordPrompts=1")
	}
	return slices.Concat(first, own, common, extra, last), nil
}
