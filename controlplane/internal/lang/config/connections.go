package config

// Connections holds the settings of single kinds of connection.
type Connections struct {
	// PasswordPrompt is a part of the prompts that ssh is to be given the password at.
	PasswordPrompt string
	// Passphrase opens SSH keys. It is kept out of the tables, whose values can be shown.
	Passphrase string

	Docker, Podman ContainerClient
	Chroot         Chroot
}

// ContainerClient says how to run docker or podman.
type ContainerClient struct {
	Program, Arguments, Directory string
	Seconds                       int
	Privileged                    bool
}

// Chroot says how to enter a chroot.
type Chroot struct {
	Program string
	AnyUser bool
}

func (c *Connections) settings() []Setting {
	const docker, chroot = "docker_connection", "chroot_connection"
	return []Setting{
		{"sshpass_prompt", ssh, "sshpass_prompt", "ANSIBLE_SSHPASS_PROMPT", text(&c.PasswordPrompt)},

		{"docker.docker_extra_args", docker, "extra_cli_args", "", text(&c.Docker.Arguments)},
		{"docker.container_timeout", docker, "timeout", "ANSIBLE_DOCKER_TIMEOUT", number(&c.Docker.Seconds)},
		{"docker.working_dir", docker, "working_dir", "ANSIBLE_DOCKER_WORKING_DIR", text(&c.Docker.Directory)},
		{"docker.privileged", docker, "privileged", "ANSIBLE_DOCKER_PRIVILEGED", flag(&c.Docker.Privileged)},

		{
			"podman.podman_executable", defaults, "podman_executable", "ANSIBLE_PODMAN_EXECUTABLE",
			text(&c.Podman.Program),
		},
		{
			"podman.podman_extra_args", defaults, "podman_extra_args", "ANSIBLE_PODMAN_EXTRA_ARGS",
			text(&c.Podman.Arguments),
		},
		{"podman.container_timeout", defaults, "podman_timeout", "ANSIBLE_PODMAN_TIMEOUT", number(&c.Podman.Seconds)},

		{"chroot.chroot_exe", chroot, "exe", "ANSIBLE_CHROOT_EXE", text(&c.Chroot.Program)},
		{
			"chroot.disable_root_check", chroot, "disable_root_check", "ANSIBLE_CHROOT_DISABLE_ROOT_CHECK",
			flag(&c.Chroot.AnyUser),
		},
	}
}
