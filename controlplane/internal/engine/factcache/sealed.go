package factcache

import (
	"github.com/musterfleet/muster/controlplane/internal/engine/actions"
	"github.com/musterfleet/muster/controlplane/internal/lang/vault"
	"github.com/musterfleet/muster/proto/mask"
	"github.com/musterfleet/muster/proto/value"
)

// sealedKey holds a vault with the facts that have secrets in them, and with those secrets.
const sealedKey = "__muster_vault"

// markIncomplete takes away the marks that spare a host the gathering of facts.
func markIncomplete(facts *value.Map) {
	facts.Delete("module_setup")
	facts.Delete(actions.GatheredFact)
}

// Sealer keeps secrets out of a cache.
type Sealer struct {
	Secrets *mask.Set
	// Keyring encrypts the facts that hold secrets.
	Keyring *vault.Keyring
}

// seal returns facts with no secret in the clear. Without a vault password, those that hold one are left out.
func (c Sealer) seal(facts *value.Map) (*value.Map, error) {
	open := &value.Map{}
	hidden := &value.Map{}
	for _, e := range facts.Entries() {
		if c.holdsSecret(value.NewMap(1).Set(value.String(e.Key), e.Value)) {
			hidden.Put(e.Key, e.Value)
		} else {
			open.Put(e.Key, e.Value)
		}
	}
	if hidden.Len() == 0 {
		return facts, nil
	}
	if len(c.Keyring.Identities) == 0 {
		markIncomplete(open)
		return open, nil
	}
	content := value.NewMap(2).Set("facts", hidden).Set("secrets", value.Texts(c.secretsIn(hidden)))
	sealed, err := vault.Encrypt(value.JSONFormat{}.Append(nil, content), c.Keyring.Identities[0])
	return open.Set(sealedKey, value.Text(sealed)), err
}

func (c Sealer) holdsSecret(v value.Value) bool { return !value.Equal(c.Secrets.Value(v).Get(), v) }

// secretsIn returns what the next run must know so as to mask facts.
func (c Sealer) secretsIn(facts *value.Map) []string {
	secrets := c.Secrets.In(value.String(facts)) // The spelling of the whole has the keys too.
	value.EachScalar(facts, func(text string) {
		found := c.Secrets.In(text)
		if found == nil && c.holdsSecret(value.Text(text)) { // It has only a piece of one.
			found = []string{text}
		}
		secrets = append(secrets, found...)
	})
	return secrets
}

// unseal is the inverse of seal, as far as this run's passwords allow.
func (c Sealer) unseal(stored *value.Map) *value.Map {
	if !stored.Has(sealedKey) {
		return stored
	}
	plaintext, _, err := c.Keyring.Decrypt([]byte(stored.Text(sealedKey)))
	stored.Delete(sealedKey)
	if err != nil {
		markIncomplete(stored)
		return stored
	}
	parsed, _ := value.ParseJSON(plaintext) // What is damaged has no facts.
	content, _ := parsed.(*value.Map)
	secrets, _ := content.Get("secrets")
	value.EachScalar(secrets, c.Secrets.Adopt)
	return stored.Update(content.Map("facts"))
}
