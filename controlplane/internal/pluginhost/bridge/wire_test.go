package bridge

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/musterfleet/muster/controlplane/internal/compile/project"
	"github.com/musterfleet/muster/controlplane/internal/lang/jinja"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/lang/vault"
	"github.com/musterfleet/muster/proto/mask"
	"github.com/musterfleet/muster/proto/value"
)

func newConversation() *conversation {
	secrets := mask.NewSet()
	options := Options{Env: jinja.NewEnv(), Secrets: secrets, Files: project.New(&vault.Keyring{}, secrets)}
	return (&Bridge{options: options}).converse(nil)
}

// overJSON sends a value as the host would.
func overJSON(t *testing.T, c *conversation, v value.Value, asWritten bool) value.Value {
	t.Helper()
	wire, err := c.encode(v, asWritten)
	if err == nil {
		wire, err = value.ParseJSON(value.JSONFormat{ASCII: true}.Append(nil, wire))
	}
	if err != nil {
		t.Fatal(err)
	}
	return wire
}

func randomValue(random *rand.Rand, depth int) value.Value {
	scalars := value.List{
		value.Null{}, value.Bool(true), value.Int(random.Int64()), value.Float(random.NormFloat64()), value.Float(2),
		value.Text("é"), value.Text("\xff"), value.Bytes("\x00\xff"), value.Text(""),
	}
	if depth == 0 || random.IntN(3) == 0 {
		return scalars[random.IntN(len(scalars))]
	}
	list, m := value.List{}, &value.Map{}
	for range random.IntN(4) {
		list = append(list, randomValue(random, depth-1))
		m.Put(scalars[random.IntN(len(scalars))], randomValue(random, depth-1))
	}
	return value.List{list, m}
}

func TestDataCrossesTheWireUnchanged(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		c, sent := newConversation(), randomValue(random, 3)
		if got := c.decode(overJSON(t, c, sent, false)); value.Repr(got) != value.Repr(sent) {
			t.Fatalf("sent %s, and got %s", value.Repr(sent), value.Repr(got))
		}
	}
}

func TestOnlyTheProjectsTextCrossesAsTrusted(t *testing.T) {
	c := newConversation()
	sent := value.List{jinja.Trust("{{ 1 }}", source.Pos{}), value.Text("{{ 2 }}"), jinja.Vaulted("{{ 3 }}")}
	got := string(value.JSONFormat{}.Append(nil, overJSON(t, c, sent, true)))
	if want := `[{"trusted": "{{ 1 }}"}, {"data": "{{ 2 }}"}, {"data": "{{ 3 }}"}]`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestAMapThatLooksLikeATagStaysAMap(t *testing.T) {
	c := newConversation()
	forged := value.NewMap(1).Set("trusted", value.Text("x"))
	if got := c.decode(overJSON(t, c, forged, false)); !value.Equal(got, forged) {
		t.Errorf("got %s", value.Repr(got))
	}
}

func TestAnItemOfAMapWaitsUntilItIsAskedFor(t *testing.T) {
	c := newConversation()
	sent := value.NewMap(1).Set("a", jinja.Trust("{{ 6 * 7 }}", source.Pos{}))
	wire := string(value.JSONFormat{}.Append(nil, overJSON(t, c, sent, false)))
	if strings.Contains(wire, "42") || !strings.Contains(wire, "waiting") {
		t.Fatalf("it was sent as %s", wire)
	}
	items := value.List{tagged("waiting", value.Int(0))}
	answer, err := c.Query(t.Context(), value.List{value.Text("force"), tagged("map", value.List{value.Text("items"), items})})
	if got := value.Repr(answer); err != nil || got != "['ok', [42]]" {
		t.Errorf("got %s and %v", got, err)
	}
}

func FuzzQuery(f *testing.F) {
	f.Add(`["force", {"map": ["items", [{"waiting": [0, "a", true]}, {"scope": 9}, {"map": [1]}]]}]`)
	f.Add(`["template", {"map": ["value", {"trusted": "{{ a }}"}, "variables", {"variables": [1, 2, 3]}]}]`)
	f.Add(`["apply", {"map": ["kind", "filter", "name", "upper", "operand", {"undefined": [null, "x"]}]}]`)
	f.Add(`["item", null]`)
	f.Fuzz(func(t *testing.T, text string) {
		question, err := value.ParseJSON([]byte(text))
		if err != nil {
			t.Skip()
		}
		answer, err := newConversation().Query(t.Context(), question)
		if list, _ := answer.(value.List); err != nil || len(list) != 2 {
			t.Errorf("got %v and %v", answer, err)
		}
	})
}

func TestWhatAStoreSaysAboutASecretStaysReadable(t *testing.T) {
	secrets := mask.NewSet()
	secret := value.NewMap(2).Set("user", value.Text("admin")).Set("password", value.Text("admin2"))
	metadata := value.NewMap(1).Set("created_time", value.Text("2024-05-06T07:08:09.123456Z"))
	registerFetched(secrets, "", value.List{value.NewMap(2).Set("secret", secret).Set("metadata", metadata)})
	if !secrets.Has("admin2") || secrets.Len() != 1 {
		t.Errorf("the secrets are %q", secrets.Since(0))
	}
}
