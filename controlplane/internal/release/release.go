// Package release says which muster this is.
package release

// Version is muster's own.
const Version = "0.1.0"

// The release of ansible-core whose behaviour muster follows, as playbooks see
// it in ansible_version.
const (
	AnsibleMajor    = 2
	AnsibleMinor    = 20
	AnsibleRevision = 3
)

// The releases of the libraries whose behaviour muster's templates and YAML follow.
const (
	Jinja  = "3.1.6"
	PyYAML = "6.0.3"
)
