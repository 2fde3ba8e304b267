package mask

import (
	"strings"
	"testing"
)

func TestThePasswordInsideASecretIsHiddenAlone(t *testing.T) {
	for _, c := range []struct{ secret, text, want string }{
		{"db:5432:shop:app:Pg7xLm20Pa\n", "shop app Pg7xLm20Pa", "shop app §"},
		{"KEYBOARD=german\nPASSENGER_ENV=staging\nDB_PASS=admin", "german staging admin", "german staging §"},
		{`{"auth": "` + b64("deploy:Dkr7Pw9Qz4Lm") + `"}`, "deploy Dkr7Pw9Qz4Lm", "deploy §"},
		{"kind: Secret\ndata:\n  password: " + b64("sunshine"), "Secret sunshine", "Secret §"},
		{b64("A=1\nKEY=Dkr7Pw9Qz4Lm"), "Dkr7Pw9Qz4Lm", "§"},
		{`{"Kt7Yp2Qw9Zx4Lm8Nb3": "service_account"}`, "Kt7Yp2Qw9Zx4Lm8Nb3 service_account", "§ service_account"},
		{"SESSION_SALT=marmalade\nFTP_PASS=x7Q\nTOKEN_TTL=1h", "marmalade x7Q 1h", "§ § 1h"},
		{"[client]\nLOG_LEVEL=info\nPIN=8080", "[client] LOG_LEVEL=info PIN=8080", "[client] LOG_LEVEL=info §"},
		{"deploy:hunter2", "deploy hunter2", "deploy §"},
		{"A=1\nDB_PASS=plum orbit canyon velvet", "orbit, canyon", "§, §"},
		{"deploy:Hn4kPq81Zx", "deploy Hn4kPq81Zx", "deploy §"},
		{"AUTH=deploy:Hn4kPq81Zx\nDEBUG=0", "deploy Hn4kPq81Zx", "deploy §"},
		{"app:Gq7xLm20Pa@tcp(db:3306)/shop", "app Gq7xLm20Pa 3306", "app § 3306"},
		{"postgres://app:s3c/r3tPw@db/shop", "app s3c/r3tPw shop", "app § shop"},
		{"machine api login bob password Nn73kQx8", "bob Nn73kQx8", "bob §"},
		{"port 6379\nrequirepass \"Rq84mZx1\"", "6379 Rq84mZx1", "6379 §"},
		{"<id>nexus</id><password>Xm5&amp;pQz8</password>", "nexus Xm5&pQz8", "nexus §"},
		{"A=1\nPASS='Rk29 xQ7!vm' # it's rotated", "Rk29 xQ7!vm rotated", "§ rotated"},
		{`KEY="Lm83\"qP\$z7"`, `Lm83"qP$z7`, "§"},
		{"A=1\nOPTS=\"-Xmx1g -Ddb.password=Ee91kLx7\"", "-Xmx1g Ee91kLx7", "-Xmx1g §"},
		{`{"conn": "Server=db1;Password=Yt55mKz9;"}`, "db1 Yt55mKz9", "db1 §"},
	} {
		got := setOf(c.secret).Hide(c.text)
		if got != marked(c.want) {
			t.Errorf("with %q, Hide(%q) = %q, want %q", c.secret, c.text, got, c.want)
		}
	}
}

func TestWhatOnlyLooksLikeALoginHasNoParts(t *testing.T) {
	for _, secret := range []string{
		"localhost:8080",
		"nginx:1.25.3",
		"https://example.test:8443/users/me@example.test",
		"https://[::1]/users/me@example.test",
		"the password changes monthly",
	} {
		if found := partsOf(secret); len(found) > 0 {
			t.Errorf("partsOf(%q) = %q", secret, found)
		}
	}
}

func TestNamesPassword(t *testing.T) {
	const passwords = "DB_PASS PGPASSWORD apiKey APIKEY requirepass rootpw pin2 door.pin tokens secretKeyBase MYSQL_PWD"
	const others = "KEYBOARD PASSENGER_ENV keymap mapping ping spin bypass_cache tokenizer secretary upward"
	for names, want := range map[string]bool{passwords: true, others: false} {
		for name := range strings.FieldsSeq(names) {
			if NamesPassword(name) != want {
				t.Errorf("NamesPassword(%q) = %v", name, !want)
			}
		}
	}
}
