package factcache

import (
	"slices"
	"testing"

	"github.com/musterfleet/muster/controlplane/internal/lang/vault"
	"github.com/musterfleet/muster/proto/mask"
	"github.com/musterfleet/muster/proto/value"
)

func TestFactsWithOneMissingDoNotCountAsGathered(t *testing.T) {
	sealer := Sealer{Secrets: &mask.Set{}, Keyring: &vault.Keyring{}}
	sealer.Secrets.Adopt("a-long-secret")
	for _, mark := range []string{"module_setup", "_ansible_facts_gathered"} {
		gathered := value.NewMap(2).Set(mark, value.Bool(true)).Set("model", value.Text("x1"))

		stored, err := sealer.seal(gathered.Clone().Set("token", value.Text("a-long-secret")))
		if err != nil {
			t.Fatal(err)
		}
		if names := stored.Names(); !slices.Equal(names, []string{"model"}) {
			t.Errorf("%s: without a vault password the cache holds %v, want only model", mark, names)
		}

		read := sealer.unseal(gathered.Clone().Set(sealedKey, value.Text("a vault that does not open")))
		if names := read.Names(); !slices.Equal(names, []string{"model"}) {
			t.Errorf("%s: with a vault that does not open the cache gives %v, want only model", mark, names)
		}
	}
}
