package templates

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/musterfleet/muster/controlplane/internal/external/secretstore"
	"github.com/musterfleet/muster/controlplane/internal/server/templateinput"
	"github.com/musterfleet/muster/proto/mask"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
	journalv1 "github.com/musterfleet/muster/proto/muster/journal/v1"
)

// longestStoreTimeout leaves time to say that a store is slow before a client gives up on the launch.
const longestStoreTimeout = 45 * time.Second

func checkStore(c *apiv1.Credential) error {
	store := c.GetStore()
	switch {
	case c.GetKind() == templateinput.SecretStore && c.GetFrom() != "":
		return errors.New("the login of a secret store cannot come from one")
	case store == nil:
		return checkFrom(c.GetFrom(), c.GetSecret())
	case c.GetKind() != templateinput.SecretStore:
		return errors.New("only a secret_store has a store")
	case store.GetAuthorities() != "" && !x509.NewCertPool().AppendCertsFromPEM([]byte(store.GetAuthorities())):
		return errors.New("the store's authorities are not certificates in PEM")
	case store.GetTimeout().AsDuration() < 0 || store.GetTimeout().AsDuration() > longestStoreTimeout:
		return errors.New("the store's timeout is at most 45s")
	case store.GetLogin() == templateinput.AppRoleLogin && c.GetUser() == "":
		return errors.New("an AppRole login needs the role's id as its user")
	}
	login := cmp.Or(store.GetLogin(), templateinput.TokenLogin)
	return cmp.Or(
		secretstore.CheckAddress(store.GetAddress()),
		oneOf("the store's login", login, templateinput.TokenLogin, templateinput.AppRoleLogin, templateinput.JWTLogin),
	)
}

func checkFrom(reference, secret string) error {
	if reference == "" {
		return nil
	}
	if secret != "" {
		return errors.New("a secret is given, or comes from a store, and not both")
	}
	_, _, err := templateinput.ParseReference(reference)
	return err
}

// keepReferences lets a reference stand where a definition says nothing of the secret, as a stored secret does.
func keepReferences(d, before Definition) {
	switch d := d.(type) {
	case *apiv1.Credential:
		old, _ := before.(*apiv1.Credential)
		if old.GetKind() != d.GetKind() {
			return
		}
		if d.GetSecret() == "" {
			d.From = cmp.Or(d.GetFrom(), old.GetFrom())
		}
		if d.GetKind() == templateinput.SecretStore && d.GetStore() == nil {
			d.Store, d.User = old.GetStore(), cmp.Or(d.GetUser(), old.GetUser())
		}
	case *apiv1.VariableGroup:
		old, _ := before.(*apiv1.VariableGroup)
		references := map[string]string{}
		for _, v := range old.GetVariables() {
			references[slotOf(v)] = v.GetFrom()
		}
		for _, v := range d.GetVariables() {
			if templateinput.IsSecret(v) && v.GetValue() == "" {
				v.From = cmp.Or(v.GetFrom(), references[slotOf(v)])
			}
		}
	}
}

// storesNamedBy lists the stores that variables and credentials come from.
func storesNamedBy(variables []*apiv1.Variable, credentials ...*apiv1.Credential) (names []string) {
	add := func(reference string) {
		name, _, err := templateinput.ParseReference(reference)
		if err == nil && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	for _, v := range variables {
		add(v.GetFrom())
	}
	for _, c := range credentials {
		add(c.GetFrom())
	}
	return names
}

// readStores returns a copy of inputs with its references read, and adds the stores' logins to inputs itself.
// Only that is kept: a run's worker reads the references again.
func (s *Service) readStores(ctx context.Context, inputs *journalv1.TemplateInputs) (*journalv1.TemplateInputs, error) {
	for _, name := range storesNamedBy(inputs.GetVariables(), inputs.GetCredentials()...) {
		found, err := load(ctx, s.store.Reader, KindCredential, name)
		if err != nil {
			return nil, err
		}
		login, err := s.unlock(ctx, s.store.Reader, find(found.GetCredentials(), name))
		if err != nil {
			return nil, err
		}
		inputs.Stores = append(inputs.Stores, login)
	}
	return fillFromStores(ctx, inputs)
}

// fillFromStores returns a copy of inputs, which has the stores' logins, with its references read.
func fillFromStores(ctx context.Context, inputs *journalv1.TemplateInputs) (*journalv1.TemplateInputs, error) {
	filled := proto.CloneOf(inputs)
	known := mask.NewSet()
	stores, err := templateinput.OpenStores(inputs.GetStores(), known.Add)
	if err == nil {
		defer stores.Close()
		_, err = stores.Fill(ctx, filled)
	}
	if err != nil {
		return nil, status.Error(codes.FailedPrecondition, known.Name(err.Error()).String())
	}
	for _, c := range filled.GetCredentials() {
		c.From = ""
		if err := checkCredential(c); err != nil {
			return nil, status.Errorf(codes.FailedPrecondition, "the credential %s: %s", c.GetName(), err)
		}
	}
	return filled, nil
}

// reveal returns a credential with its secret, wherever that is kept, for the server's own use.
func (s *Service) reveal(ctx context.Context, c *apiv1.Credential) (*apiv1.Credential, error) {
	if c.GetFrom() == "" {
		return s.unlock(ctx, s.store.Reader, c)
	}
	filled, err := s.readStores(ctx, &journalv1.TemplateInputs{Credentials: []*apiv1.Credential{c}})
	if err != nil {
		return nil, err
	}
	return filled.GetCredentials()[0], nil
}
