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
		secret, err := store.Read(cmp.Or(r.context.Ctx, context.Background()), ref)
		if err != nil {
			return nil, err
		}
		register := r.registry.Secrets.AddImplicit
		if mask.NamesPassword(ref.Field) {
			register = func(text string) { r.registry.Secrets.AddNamed(term, text) }
		}
		value.EachScalar(secret, register)
		return value.List{secret}, nil
	})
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
