package worker

import (
	"context"
	"slices"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/runner"
	"github.com/musterfleet/muster/controlplane/internal/server/templateinput"
)

// readStores fills in the inputs that are references, of which the server has kept no value.
// It gives the lookup the store that the template names among its credentials.
func (w *worker) readStores(ctx context.Context, r *runner.Request) error {
	inputs := w.assignment.GetInputs()
	logins := inputs.GetStores()
	forLookup := ""
	for _, c := range inputs.GetCredentials() {
		if c.GetKind() == templateinput.SecretStore {
			logins = append(slices.Clip(logins), c)
			forLookup = c.GetName()
		}
	}
	stores, err := templateinput.OpenStores(logins, w.secrets.Add)
	if err != nil {
		return err
	}
	r.Store = stores[forLookup]
	read, err := stores.Fill(ctx, inputs)
	// Each worker reads them for itself, so the journal need not hold them.
	for _, secret := range read {
		w.journal.knownSecrets[strings.TrimSpace(secret)] = true
	}
	return err
}
