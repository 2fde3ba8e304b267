package mask

import (
	"strings"
	"testing"

	"github.com/musterfleet/muster/proto/value"
)

func TestIsOrdinary(t *testing.T) {
	const ordinary = `production Admin ROOT postgresql 5432 true * !! web01 db1.example.test 10.0.0.5 2.4.1
		eu-west-1 /var/lib/app https://example.test/api/v1 ops@example.test www-data my-app python3 Europe/Berlin
		localhost:8080 db.example.com America/New_York en_US.UTF-8 php8.2-fpm ec2-user us-east-1a k8s-prod x86_64
		shop_production nginx:1.25.3 postgres16 node101 10.0.0.0/24 10.0.0.5:5432 mail.corp.example.com:25
		~/.ssh/config registry.example.de/shop/payments my-web-app hunter2`
	const strong = `Summer2024 482913 example-db-password example-db-4471 correct-horse-battery xkqjzvbw sEcReT p@ss
		https://me:word@example.test https://example.test/hooks/T0K7mQ2vLp /K7mQ2vLp9RtZ4w
		plum.orbit.canyon.velvet plum/orbit/canyon cat-dog-sun-hat 123-456-789 1234-5678 s3cret Admin@123
		me:word@example.test K7m-Q2v-Lp9`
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
}

func TestEverydayNamesAreMaskedOnlyInFreeText(t *testing.T) {
	for name := range strings.FieldsSeq("www-data my-app python3 Europe/Berlin localhost:8080 web01 db.example.com") {
		s := setOf(name)
		shown := value.Repr(s.Value(value.NewMap(0).Set(name, value.Text("is "+name))).Get())
		if shown != marked("{'"+name+"': 'is §'}") {
			t.Errorf("a result is shown as %s", shown)
		}
		if s.Name("Set up "+name).String() != "Set up "+name || s.Host(name).String() != name || s.Exposed(name) {
			t.Errorf("%s is taken for a strong secret", name)
		}
	}
}

func TestWeakNamesTheVariables(t *testing.T) {
	s := setOf("*", "strong-4471")
	s.AddImplicit("production")
	s.Adopt("x86_64")
	s.AddVariable("password_max_days", "90")
	s.AddVariable("use_password", "1")
	s.AddNamed("api_key", "strong-4472")
	if names, found := s.Weak(); found {
		t.Errorf("%q are weak", names)
	}
	s.Add("admin")
	s.AddNamed("pin", "0123")
	s.AddVariable("ftp_password", "x7Q")
	if got := s.Hide("x7Q ax7Q x86_64 90 1"); got != marked("§ ax7Q § 90 1") {
		t.Errorf("Hide gives %q", got)
	}
	s.AddNamed("db_password", "admin")
	if names, found := s.Weak(); !found || strings.Join(names, " ") != "db_password ftp_password pin" {
		t.Errorf("Weak gives %q, %v", names, found)
	}
}

func TestANumberIsNotMaskedInATimestamp(t *testing.T) {
	s := setOf("2026", "0100", "34")
	const kept = "2026-12-30T01:25:34Z [30/Dec/2026:01:25:34 +0100] Wed Dec 30 01:25:34 UTC 2026, 12/30/2026\n" +
		"Wed, 30 Dec 2026 30.12.2026 Dec 30, 2026 Wed Dec  2 01:25:34 2026\n"
	const text = kept + "pin=2026 user1:2026 2026-a 01:25:34 2026 0100"
	want := marked(kept + "pin=§ user1:§ §-a 01:25:34 § §")
	for _, got := range []string{s.Hide(text), streamed(s, text, 1)} {
		if got != want {
			t.Errorf("got %q", got)
		}
	}
}
