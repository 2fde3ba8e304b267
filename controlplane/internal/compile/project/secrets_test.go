package project

import (
	"testing"

	"github.com/musterfleet/muster/controlplane/internal/lang/vault"
	"github.com/musterfleet/muster/proto/mask"
)

func TestAStoreLoginIsSecretBeforeAnyLookup(t *testing.T) {
	t.Setenv("VAULT_SECRET_ID", "7c1e90aa-made-up-41f2")
	t.Setenv("BAO_TOKEN", "s.Qm71xKz90LpW")
	t.Setenv("VAULT_TOKEN", "root")
	secrets := mask.NewSet()

	New(&vault.Keyring{}, secrets)

	got := secrets.Hide("7c1e90aa-made-up-41f2 s.Qm71xKz90LpW root")
	if want := "$REDACTED$ $REDACTED$ root"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
