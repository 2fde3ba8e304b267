package bridge

import (
	"path"
	"slices"

	"github.com/musterfleet/muster/proto/mask"
	"github.com/musterfleet/muster/proto/value"
)

// secretSources holds, for each kind, patterns of the names of the plugins that fetch or decrypt secrets.
var secretSources = map[string][]string{
	"lookup": {
		"community.hashi_vault.*", "hashicorp.vault.*", "community.sops.sops",
		"community.general.passwordstore", "community.general.keyring", "community.general.bitwarden*",
		"community.general.onepassword*", "community.general.lastpass", "community.general.credstash",
		"community.general.cyberarkpassword", "community.general.dsv", "community.general.tss",
		"community.general.revbitspss", "community.general.github_app_access_token",
		"amazon.aws.secretsmanager_secret", "amazon.aws.aws_secret", "amazon.aws.ssm_parameter", "amazon.aws.aws_ssm",
		"azure.azcollection.azure_keyvault_secret", "google.cloud.gcp_secret_manager",
		"cyberark.conjur.conjur_variable", "delinea.*", "infisical.vault.*", "bitwarden.secrets.lookup",
		// Projects carry copies of these in lookup_plugins.
		"hashi_vault", "passwordstore", "sops", "aws_secret", "aws_ssm", "azure_keyvault_secret", "keepass",
	},
	filter:   {"community.sops.decrypt"},
	"action": {"community.sops.load_vars"},
	"vars":   {"community.sops.sops"},
}

// listsNames are those among them that return only the names of secrets.
var listsNames = []string{"community.hashi_vault.vault_list", "community.hashi_vault.vault_ansible_settings"}

func givesSecrets(kind, name string) bool {
	return !slices.Contains(listsNames, name) && slices.ContainsFunc(secretSources[kind], func(pattern string) bool {
		matches, _ := path.Match(pattern, name) // The patterns are sound.
		return matches
	})
}

// envelopeKeys hold what a store says about a secret.
var envelopeKeys = []string{"metadata", "request_id", "lease_id", "lease_duration", "mount_type", "warnings", "sops"}

// registerFetched makes secrets of what a store has returned, under a key or none. As with the built-in lookup
// secret_store, an ordinary value in a map, such as a user's name, counts only as a password.
func registerFetched(secrets *mask.Set, key string, v value.Value) {
	switch v := v.(type) {
	case value.List:
		for _, item := range v {
			registerFetched(secrets, key, item)
		}
	case *value.Map:
		for name, item := range v.All() {
			if item.Kind() == value.KindText && mask.NamesPassword(name) || !isEnvelope(v, name) {
				registerFetched(secrets, name, item)
			}
		}
	default:
		value.EachScalar(v, func(text string) {
			if key == "" || mask.NamesPassword(key) || !mask.IsOrdinary(text) {
				secrets.AddVariable(key, text)
			}
		})
	}
}

func isEnvelope(m *value.Map, key string) bool {
	return slices.Contains(envelopeKeys, key) && (m.Has("data") || m.Has("auth") || m.Has("secret"))
}

// registerCredentials makes secrets of the options with which a lookup logs in, since its errors may quote them.
func registerCredentials(secrets *mask.Set, options *value.Map) {
	for name, v := range options.All() {
		if slices.Contains([]string{"token", "password", "secret_id", "jwt", "secret_key", "master_password"}, name) {
			value.EachScalar(v, secrets.AddImplicit)
		}
	}
}
