package runner_test

import (
	"testing"

	"github.com/musterfleet/muster/controlplane/internal/report"
	"github.com/musterfleet/muster/controlplane/internal/runner"
	"github.com/musterfleet/muster/proto/mask"
)

func TestAStoreLoginIsSecretBeforeAnyLookup(t *testing.T) {
	t.Setenv("VAULT_SECRET_ID", "7c1e90aa-made-up-41f2")
	t.Setenv("BAO_TOKEN", "dev-token")
	t.Setenv("VAULT_TOKEN", "root")
	secrets := mask.NewSet()

	session, err := runner.Open(runner.Linked{}, runner.Request{Secrets: secrets, Sink: report.Fanout{}})
	if err != nil {
		t.Fatal(err)
	}
	defer session.Close()

	got := secrets.Hide("7c1e90aa-made-up-41f2 dev-token root")
	if want := "$REDACTED$ $REDACTED$ root"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
