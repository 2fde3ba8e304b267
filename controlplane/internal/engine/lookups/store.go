package lookups

import (
	"cmp"
	"context"
	"errors"
	"os"

	"github.com/musterfleet/muster/controlplane/internal/external/secretstore"
	"github.com/musterfleet/muster/proto/mask"
	"github.com/musterfleet/muster/proto/value"
)

func secretStore(r request, _ none) (value.List, error) {
	return r.each(func(term string) (value.List, error) {
		ref, err := secretstore.ParseReference(term)
		if err != nil {
			return nil, err
		}
		store, err := r.registry.openStore()
		if err != nil {
			return nil, err
		}
		ctx := cmp.Or(r.context.Ctx, context.Background())
		secret, err := store.Read(ctx, ref)
		if err != nil {
			return nil, err
		}
		all, err := store.Read(ctx, secretstore.Reference{Path: ref.Path}) // The store is not asked again.
		if err != nil {
			return nil, err
		}
		registerFields(r.registry.Secrets, all)
		register := r.registry.Secrets.AddImplicit
		if mask.NamesPassword(ref.Field) {
			register = func(text string) { r.registry.Secrets.AddNamed(term, text) }
		}
		value.EachScalar(secret, register)
		return value.List{secret}, nil
	})
}

// registerFields makes secrets of the fields that came with the one that
// was asked for. An ordinary value, such as a user's name, counts only as a password.
func registerFields(secrets *mask.Set, secret value.Value) {
	fields, _ := secret.(*value.Map)
	for name, field := range fields.All() {
		value.EachScalar(field, func(text string) {
			if !mask.IsOrdinary(text) || mask.NamesPassword(name) {
				secrets.AddImplicit(text)
			}
		})
	}
}

// openStore returns the run's one store, which asks for each secret once, however many hosts want it.
func (l *Registry) openStore() (*secretstore.Store, error) {
	l.opening.Lock()
	defer l.opening.Unlock()
	if l.Store != nil {
		return l.Store, nil
	}
	config, err := secretstore.FromEnvironment(l.getenv)
	if err != nil {
		return nil, err
	}
	if config.Address == "" && l.Caller != nil {
		return nil, errors.New("no secret store is named; give the template a secret_store credential, " +
			"or the rollout --env VAULT_ADDR and the variables of a login")
	}
	l.Store, err = secretstore.Open(config, l.Secrets.Add)
	return l.Store, err
}

func (l *Registry) getenv(name string) string {
	if l.Environment.Has(name) {
		return l.Environment.Text(name)
	}
	if l.Caller != nil {
		return l.Caller.Passed[name]
	}
	return os.Getenv(name)
}
