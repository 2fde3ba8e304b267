package transport

import (
	"cmp"
	"context"
	"strings"

	"github.com/musterfleet/muster/proto/execstream"
)

// containerOptions is the part of a [Target] that only docker and podman read.
type containerOptions struct {
	// arguments come before `exec`.
	arguments words
	// environment holds NAME=value, for the container.
	environment words
	privileged  bool
}

func readDocker(v *variables) Target {
	settings := v.host.Settings.Connections.Docker
	return Target{
		Address:        v.operand(v.host.Name, "ansible_docker_host", "ansible_host"),
		User:           v.user("ansible_docker_user", "ansible_user"),
		Directory:      v.text(settings.Directory, "ansible_docker_working_dir"),
		Program:        "docker",
		CacheDirectory: v.cacheDirectory(),
		ConnectTimeout: v.timeout(settings.Seconds, "ansible_docker_timeout"),
		container: containerOptions{
			arguments:   v.arguments(settings.Arguments, "ansible_docker_extra_args"),
			environment: v.environment("ansible_docker_extra_env"),
			privileged:  v.flag(settings.Privileged, "ansible_docker_privileged"),
		},
	}
}

func readPodman(v *variables) Target {
	settings := v.host.Settings.Connections.Podman
	if method := v.text("auto", "ansible_podman_privilege_escalation"); method != "auto" && method != "none" {
		v.fail("ansible_podman_privilege_escalation cannot be %q; remove it, and use become", method)
	}
	return Target{
		Address:        v.operand(v.host.Name, "ansible_podman_host", "ansible_host"),
		User:           v.user("ansible_user"),
		Directory:      v.text("", "ansible_podman_working_directory"),
		Program:        cmp.Or(v.text(settings.Program, "ansible_podman_executable"), "podman"),
		CacheDirectory: v.cacheDirectory(),
		ConnectTimeout: v.timeout(settings.Seconds, "ansible_podman_timeout"),
		container: containerOptions{
			arguments:   v.arguments(settings.Arguments, "ansible_podman_extra_args"),
			environment: v.environment("ansible_podman_extra_env"),
		},
	}
}

func (p *Pool) dialContainer(ctx context.Context, target Target) (*execstream.Client, error) {
	arguments, environment := p.containerExec(target)
	return p.launchThrough(ctx, target, append(arguments, target.Address), environment)
}

// containerExec returns the arguments of docker or podman up to the container's name, and the variables that the
// program must have. Those are the ones that hold a secret, since every local user can read its arguments.
func (p *Pool) containerExec(target Target) (arguments, environment []string) {
	arguments = append(target.container.arguments.list(), "exec", "-i")
	if target.User != "" {
		arguments = append(arguments, "--user="+target.User)
	}
	if target.Directory != "" {
		arguments = append(arguments, "--workdir="+target.Directory)
	}
	if target.container.privileged {
		arguments = append(arguments, "--privileged")
	}
	for _, pair := range target.container.environment.list() {
		name, text, _ := strings.Cut(pair, "=")
		if p.Secrets.Hide(text) == text {
			arguments = append(arguments, "--env="+pair)
		} else {
			arguments = append(arguments, "--env="+name)
			environment = append(environment, pair)
		}
	}
	return arguments, environment
}
