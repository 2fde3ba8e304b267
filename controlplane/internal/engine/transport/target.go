// Package transport reaches nodes. Each kind of connection reads its own variables, and yields the same stream to an
// executor.
package transport

import (
	"context"
	"slices"
	"time"

	"github.com/musterfleet/muster/controlplane/internal/lang/config"
	"github.com/musterfleet/muster/proto/ansiblename"
	"github.com/musterfleet/muster/proto/execstream"
)

// Kind is a way to reach a node.
type Kind string

// The kinds of connection.
const (
	Local   Kind = "local"
	SSH     Kind = "ssh"
	Docker  Kind = "docker"
	Podman  Kind = "podman"
	Kubectl Kind = "kubectl"
	Chroot  Kind = "chroot"
	// Enrolled is a node that has dialled a server. Its Address is its name.
	Enrolled Kind = "enrolled"
)

// dialer is all that muster knows of one kind of connection.
type dialer struct {
	kind Kind
	// aliases are its other names in ansible_connection.
	aliases []string
	read    func(*variables) Target
	dial    func(*Pool, context.Context, Target) (*execstream.Client, error)
}

var dialers = []dialer{
	{SSH, []string{"", "smart", "paramiko", "paramiko_ssh"}, readSSH, (*Pool).dialSSH},
	{Local, nil, readLocal, (*Pool).startLocal},
	{Enrolled, nil, readEnrolled, (*Pool).refuseEnrolled},
	{Docker, []string{"community.docker.docker", "community.general.docker"}, readDocker, (*Pool).dialContainer},
	{Podman, []string{"containers.podman.podman"}, readPodman, (*Pool).dialContainer},
	{
		Kubectl, []string{"kubernetes.core.kubectl", "community.kubernetes.kubectl", "community.general.kubectl"},
		readKubectl, (*Pool).dialPod,
	},
	{Chroot, []string{"community.general.chroot"}, readChroot, (*Pool).dialChroot},
}

func findDialer(name string) (*dialer, bool) {
	name = ansiblename.Short(name)
	for i := range dialers {
		if string(dialers[i].kind) == name || slices.Contains(dialers[i].aliases, name) {
			return &dialers[i], true
		}
	}
	return nil, false
}

// Supported reports whether a value of ansible_connection names a kind that muster has.
func Supported(name string) bool {
	_, found := findDialer(name)
	return found
}

// Names lists the kinds that a host can be given, by their short names.
func Names() []string {
	return []string{string(SSH), string(Local), string(Docker), string(Podman), string(Kubectl), string(Chroot)}
}

// IsContainer reports whether the node shares its kernel with others.
func (k Kind) IsContainer() bool { return k == Docker || k == Podman || k == Kubectl }

// SharesFiles reports whether the node's files are among the control plane's own.
func (k Kind) SharesFiles() bool { return k == Local || k == Chroot }

// Target says how to reach a node. Hosts with equal targets share a stream.
type Target struct {
	Kind Kind
	// Address is a host, a container, a pod or the directory of a chroot.
	Address string
	// User is empty where the connection chooses.
	User string
	// Directory is where a local executor, or one in a container, works.
	Directory string
	// CacheDirectory is where the node should keep the executor.
	CacheDirectory string
	// Program replaces the connection's own, such as `ssh`.
	Program        string
	ConnectTimeout time.Duration

	SSH       SSHOptions
	container containerOptions
	pod       podOptions
	// anyUser lets others than root try a chroot.
	anyUser bool
}

// Login is what the command line and the settings say of logging in.
type Login struct {
	Kind                          Kind
	Port, User, KeyFile, Password string
	// Program replaces `ssh`.
	Program string
	// These are further arguments for it, as a shell would split them.
	Arguments, CommonArguments, ExtraArguments string
	SkipHostKeyCheck                           bool
	ConnectTimeout                             time.Duration
}

// Host is all that has a say in how one task reaches one host.
type Host struct {
	Name string
	// Connection is the value of ansible_connection.
	Connection string
	// PlayDir is the directory of the task's playbook.
	PlayDir string
	// Variables outrank Login and Settings.
	Variables Variables
	Login     *Login
	Settings  *config.Behaviour
}

// Target returns the way to the host. For a connection that muster lacks, it has only that name as its kind.
func (h Host) Target() (Target, error) {
	d, found := findDialer(h.Connection)
	if !found {
		return Target{Kind: Kind(ansiblename.Short(h.Connection))}, nil
	}
	v := &variables{host: h}
	target := d.read(v)
	target.Kind = d.kind
	return target, v.err
}

func readLocal(v *variables) Target { return Target{Directory: v.host.PlayDir} }

func readEnrolled(v *variables) Target { return Target{Address: v.host.Name} }
