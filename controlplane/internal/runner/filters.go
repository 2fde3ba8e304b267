package runner

import (
	"cmp"
	"errors"

	"github.com/musterfleet/muster/controlplane/internal/lang/jinja"
	"github.com/musterfleet/muster/controlplane/internal/lang/vault"
	"github.com/musterfleet/muster/proto/value"
)

// extensions adds the vault filters to those of plugins.
type extensions struct {
	jinja.Extension
	vaultSalt string
}

// VaultFilters describes the filters that are not part of the template engine.
func VaultFilters() []jinja.Doc {
	return []jinja.Doc{
		{Name: "unvault", Summary: "Decrypt a vault with the given password. The result becomes a secret."},
		{Name: "vault", Summary: "Encrypt text with the given password, which becomes a secret."},
	}
}

func (e extensions) Filter(name string) (jinja.Func, bool) {
	switch name {
	case "vault":
		return e.encryptFilter, true
	case "unvault":
		return decryptFilter, true
	}
	return e.Extension.Filter(name)
}

type unvaultArgs struct {
	Secret  string `arg:"secret,required,secret"`
	VaultID string `arg:"vault_id" alias:"vaultid" default:"filter_default"`
}

type vaultArgs struct {
	unvaultArgs
	Salt string `arg:"salt"`
	// Wrap asks for a !vault value, which reads as the text itself.
	Wrap bool `arg:"wrap_object"`
}

func filterArgs[A any](name string, positions []string, args []value.Value, kwargs *value.Map) (A, error) {
	named := kwargs.Clone()
	for i, arg := range args {
		if i >= len(positions) {
			var none A
			return none, errors.New(name + " was given too many arguments")
		}
		named.Set(positions[i], arg)
	}
	return value.Decode[A](name, named, nil)
}

func (e extensions) encryptFilter(
	c *jinja.Context, operand value.Value, args []value.Value, kwargs *value.Map,
) (value.Value, error) {
	options, err := filterArgs[vaultArgs]("vault", []string{"secret", "salt", "vault_id", "wrap_object"}, args, kwargs)
	if err != nil {
		return nil, err
	}
	text, _ := value.Convert(operand, value.TypeText)
	c.Secrets.Add(options.Secret)
	c.Secrets.AddImplicit(value.String(text))
	if options.Wrap {
		return text, nil
	}
	salt := cmp.Or(options.Salt, e.vaultSalt)
	encrypted, err := vault.EncryptWithSalt([]byte(value.String(text)),
		vault.Identity{Label: options.VaultID, Password: []byte(options.Secret)}, []byte(salt))
	return value.Text(encrypted), err
}

func decryptFilter(c *jinja.Context, operand value.Value, args []value.Value, kwargs *value.Map) (value.Value, error) {
	options, err := filterArgs[unvaultArgs]("unvault", []string{"secret", "vault_id"}, args, kwargs)
	if err != nil {
		return nil, err
	}
	c.Secrets.Add(options.Secret)
	data := []byte(value.String(operand))
	if !vault.IsEncrypted(data) {
		return operand, nil
	}
	keyring := vault.Keyring{Identities: []vault.Identity{{Label: options.VaultID, Password: []byte(options.Secret)}}}
	plaintext, _, err := keyring.Decrypt(data)
	c.Secrets.Add(string(plaintext))
	return value.Text(plaintext), err
}
