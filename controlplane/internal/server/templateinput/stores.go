package templateinput

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/external/secretstore"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
	journalv1 "github.com/musterfleet/muster/proto/muster/journal/v1"
	"github.com/musterfleet/muster/proto/value"
)

// The ways to log in to a secret store.
const (
	TokenLogin   = "token"
	AppRoleLogin = "approle"
	JWTLogin     = "jwt"
)

// ParseReference reads STORE:MOUNT/PATH#FIELD, where STORE is the name of a credential.
func ParseReference(text string) (store string, ref secretstore.Reference, err error) {
	store, rest, _ := strings.Cut(text, ":")
	ref, err = secretstore.ParseReference(rest)
	if err != nil || store == "" || ref.Field == "" {
		return "", ref, errors.New("a reference is STORE:MOUNT/PATH#FIELD, such as vault:secret/shop/db#password")
	}
	return store, ref, nil
}

// Stores are the secret stores of one launch or one run, by the names of their credentials.
type Stores map[string]*secretstore.Store

// OpenStores takes credentials with their secrets. It asks nothing of the stores yet.
func OpenStores(credentials []*apiv1.Credential, register func(secret string)) (Stores, error) {
	stores := Stores{}
	for _, c := range credentials {
		settings := c.GetStore()
		config := secretstore.Config{
			Address: settings.GetAddress(), Namespace: settings.GetNamespace(), Authorities: settings.GetAuthorities(),
			LoginPath: settings.GetLoginPath(), Timeout: settings.GetTimeout().AsDuration(),
		}
		switch settings.GetLogin() {
		case AppRoleLogin:
			config.RoleID = c.GetUser()
			config.SecretID = c.GetSecret()
		case JWTLogin:
			config.Role = c.GetUser()
			config.JWT = c.GetSecret()
		default:
			config.Token = c.GetSecret()
		}
		store, err := secretstore.Open(config, register)
		if err != nil {
			return nil, fmt.Errorf("the credential %s: %w", c.GetName(), err)
		}
		stores[c.GetName()] = store
	}
	return stores, nil
}

// Close ends the connections to the stores.
func (s Stores) Close() {
	for _, store := range s {
		store.Close()
	}
}

// Read returns the text that a reference stands for.
func (s Stores) Read(ctx context.Context, reference string) (string, error) {
	name, ref, err := ParseReference(reference)
	if err != nil {
		return "", err
	}
	if s[name] == nil {
		return "", fmt.Errorf("there is no secret store called %s", name)
	}
	field, err := s[name].Read(ctx, ref)
	switch {
	case err != nil:
		return "", err
	case field.Kind() == value.KindMap || field.Kind() == value.KindList:
		return string(value.JSONFormat{}.Append(nil, field)), nil
	case value.IsNull(field) || value.String(field) == "":
		return "", fmt.Errorf("%s is empty", reference)
	}
	return value.String(field), nil
}

// Fill reads the references among inputs into them, and returns what it has read.
func (s Stores) Fill(ctx context.Context, inputs *journalv1.TemplateInputs) (read []string, err error) {
	for _, v := range inputs.GetVariables() {
		if v.GetFrom() == "" {
			continue
		}
		v.Value, err = s.Read(ctx, v.GetFrom())
		if err != nil {
			return nil, fmt.Errorf("the secret %s: %w", v.GetName(), err)
		}
		read = append(read, v.GetValue())
	}
	for _, c := range inputs.GetCredentials() {
		if c.GetFrom() == "" {
			continue
		}
		c.Secret, err = s.Read(ctx, c.GetFrom())
		if err != nil {
			return nil, fmt.Errorf("the credential %s: %w", c.GetName(), err)
		}
		read = append(read, c.GetSecret())
	}
	return read, nil
}
