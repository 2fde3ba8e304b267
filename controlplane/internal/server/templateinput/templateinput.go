// Package templateinput names the kinds of what a task template gives a run.
package templateinput

import (
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
	journalv1 "github.com/musterfleet/muster/proto/muster/journal/v1"
	"github.com/musterfleet/muster/proto/value"
)

// The kinds of variable.
const (
	Text              = "text"
	YAML              = "yaml"
	Secret            = "secret"
	Environment       = "environment"
	SecretEnvironment = "secret_environment"
)

// The kinds of credential.
const (
	SSHKey         = "ssh_key"
	SSHPassword    = "ssh_password"
	BecomePassword = "become_password"
	VaultPassword  = "vault_password"
	GitToken       = "git_token"
	WebhookSecret  = "webhook_secret"
	SecretStore    = "secret_store"
)

// IsSecret reports whether a variable's value is never to be shown.
func IsSecret(v *apiv1.Variable) bool {
	return v.GetKind() == Secret || v.GetKind() == SecretEnvironment
}

// IsEnvironment reports whether a variable is one of the environment, and not of the playbook.
func IsEnvironment(v *apiv1.Variable) bool {
	return v.GetKind() == Environment || v.GetKind() == SecretEnvironment
}

// Secrets lists all that must be masked.
func Secrets(inputs *journalv1.TemplateInputs) (secrets []string) {
	for _, v := range inputs.GetVariables() {
		if IsSecret(v) {
			secrets = append(secrets, v.GetValue())
		}
	}
	for _, credential := range inputs.GetCredentials() {
		secrets = append(secrets, credential.GetSecret())
	}
	answers := value.MapFromProto(inputs.GetAnswers())
	for _, name := range inputs.GetSecretAnswers() {
		secrets = append(secrets, answers.Text(name))
	}
	return secrets
}
