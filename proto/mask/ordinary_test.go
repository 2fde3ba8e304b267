package mask

import (
	"strings"
	"testing"

	"github.com/musterfleet/muster/proto/value"
)

func TestIsOrdinary(t *testing.T) {
	const ordinary = `production Admin ROOT postgresql 5432 true * !! web01 db1.example.test 10.0.0.5 2.4.1
		eu-west-1 /var/lib/app https://example.test/api/v1 ops@example.test`
	const strong = `hunter22 482913 example-db-4471 correct-horse-battery xkqjzvbw sEcReT p@ss
		https://me:word@example.test https://example.test/hooks/T0K7mQ2vLp /K7mQ2vLp9RtZ4w`
	for texts, want := range map[string]bool{ordinary: true, strong: false} {
		for text := range strings.FieldsSeq(texts) {
			if IsOrdinary(text) != want {
				t.Errorf("IsOrdinary(%q) = %v", text, !want)
			}
		}
	}
}

func TestAWeakSecretLeavesStructureAlone(t *testing.T) {
	first := setOf("admin", "1", "*", "true", "strong-4471")
	s := setOf(first.Since(0)...) // As after a rollout has gone on in another process.
	shown := value.NewMap(0).Set("admin_user", value.Text("admin")).Set("rc", value.Int(1))
	for _, c := range []struct{ got, want string }{
		{s.Name("Show the admin login strong-4471").String(), "Show the admin login §"},
		{setOf("db-primary").Host("db-primary").String() + s.Host("strong-4471").String(), "db-primary§"},
		{s.Rendered("Log in with admin", "Log in with {{ password }}").String(), "Log in with §"},
		{s.Hide(`* true {"admin": "admin"} refused "admin": no`), `* true {"admin": "§"} refused "§": no`},
		{value.Repr(s.Value(shown).Get()), "{'admin_user': '§', 'rc': 1}"},
	} {
		if c.got != marked(c.want) {
			t.Errorf("got %q, want %q", c.got, c.want)
		}
	}
	if s.Exposed("useradd admin") || !s.Exposed("login strong-4471") {
		t.Error("Exposed is wrong")
	}
	if !s.HasWeak() || setOf("*", "strong-4471").HasWeak() {
		t.Error("HasWeak is wrong")
	}
}
