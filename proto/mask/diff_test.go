package mask

import (
	"fmt"
	"strings"
	"testing"
)

func TestDiffLayout(t *testing.T) {
	s := setOf("named-secret")
	for _, c := range []struct{ before, after, want string }{
		{"", "a\n", "@@ -0,0 +1 @@\n+a\n"},
		{"a\n", "a", "@@ -1 +1 @@\n-a\n+a\n\\ No newline at end of file\n"},
		{
			"1\n2\n3\n4\n5\n6\n7\n8\n9\n10\n11\n12\n13\n", "1\n2\n3\n4\nfive\n6\n7\n8\n9\n10\n11\n12\n",
			"@@ -2,7 +2,7 @@\n 2\n 3\n 4\n-5\n+five\n 6\n 7\n 8\n@@ -10,4 +10,3 @@\n 10\n 11\n 12\n-13\n",
		},
	} {
		want := marked("--- before\n+++ after: /§\n") + c.want
		if got := s.Diff("", "/named-secret", c.before, c.after).String(); got != want {
			t.Errorf("got\n%swant\n%s", got, want)
		}
	}
	if !s.Diff("a", "b", "same", "same").Empty() {
		t.Error("equal sides give a diff")
	}
}

func TestDiffHidesWhatASecretReplaces(t *testing.T) {
	const oldKey = "-----BEGIN KEY-----\nolder+body/one\nolder+body/two\nolder3\nQQ==\n-----END KEY-----"
	s := setOf("summer-2026-pw", "spring-2026-pw", testKey, "admin")
	s.AddImplicit("deploy")
	s.AddImplicit("0600")
	for _, c := range []struct{ name, before, after, want string }{
		{"shared ends", "port=1\npassword=summer-2025-pw\n", "port=2\npassword=summer-2026-pw\n", "-port=1|-password=§|+port=2|+password=§"},
		{"both secret", "p=spring-2026-pw a\n", "p=summer-2026-pw b\n", "-p=§ a|+p=§ b"},
		{"old is longer", "p=summer-2026-pw-old\n", "p=summer-2026-pw\n", "-p=§|+p=§"},
		{"quoted", "p: \"old pw\"\r\n", "p: \"summer-2026-pw\"\r\n", "-p: \"§\"\r|+p: \"§\"\r"},
		{"in a URL", "u=db://me:old@h:1\n", "u=db://me:summer-2026-pw@h:1\n", "-u=db://me:§@h:1|+u=db://me:§@h:1"},
		{"same secret", "u=me:summer-2026-pw@h:1\n", "u=me:summer-2026-pw@h:2\n", "-u=me:§@h:1|+u=me:§@h:2"},
		{"renamed", "pass = old\n", "password=summer-2026-pw\n", "-§|+password=§"},
		{"moved", "p=old\na\nb\n", "a\nb\np=summer-2026-pw\n", "-p=§| a| b|+p=§"},
		{"whole file", "old\n", "summer-2026-pw\n", "-§|+§"},
		{"neighbours", "hello\np=old\nset a 1\n", "bye\np=summer-2026-pw\nset a 2\n", "-hello|-p=§|-set a 1|+bye|+p=§|+set a 2"},
		{"same first word", "set a 1\nset p old\n", "set a 2\nset p summer-2026-pw\n", "-set a 1|-set p §|+set a 2|+set p §"},
		{
			"laid out anew", `{"user": "x", "password": "o\"ld", "a": 1}` + "\n",
			"\"user\": \"x\",\n\"password\": \"summer-2026-pw\"\n",
			`-{"user": "x", "password": "§", "a": 1}|+"user": "x",|+"password": "§"`,
		},
		{"weak value", "user = old\n", "user = deploy\n", "-user = old|+user = §"},
		{"weak value as a password", "pass = old\n", "pass = deploy\n", "-pass = §|+pass = §"},
		{"weak password", "me:old@h\n", "me:admin@h\n", "-me:§@h|+me:§@h"},
		{"mode", `"mode": "0644"` + "\n", `"mode": "0600"` + "\n", `-"mode": "0644"|+"mode": "0600"`},
		{"key", "a=1\n" + oldKey + "\n", "a=2\n" + testKey + "\n", "-a=1|+a=2| §|-§|-§|-§|-§|+§|+§|+§| §"},
		{"key as context", testKey + "\na=1\n", testKey + "\na=2\n", " §| §| §|-a=1|+a=2"},
	} {
		lines := strings.Split(s.Diff(c.name, "", c.before, c.after).String(), "\n")
		if got := strings.Join(lines[3:len(lines)-1], "|"); got != marked(c.want) {
			t.Errorf("%s: got %q, want %q", c.name, got, marked(c.want))
		}
	}
}

func TestDiffOfManyChangesKeepsEqualLines(t *testing.T) {
	var before, after strings.Builder
	for i := range 400 {
		fmt.Fprintf(&before, "same %d\nold %d\n", i, i)
		fmt.Fprintf(&after, "same %d\nnew %d\n", i, i)
	}
	if got := NewSet().Diff("", "", before.String(), after.String()).String(); strings.Count(got, "\n same") != 400 {
		t.Errorf("only %d lines are context", strings.Count(got, "\n same"))
	}
}

func TestAReplacedPasswordStaysHiddenInLaterDiffsOfItsFile(t *testing.T) {
	const before = "pw=OldPw99Zz88\nport=1\n"
	s := setOf("NewPw77Xx66")
	s.Diff("/app.conf (content)", "", before, "pw=NewPw77Xx66\nport=1\n")
	for after, want := range map[string]string{
		before + "more\n": " pw=§\n port=1\n+more\n",
		"port=1\n":        "-pw=§\n port=1\n",
	} {
		if got := s.Diff("/app.conf", "", before, after).String(); !strings.HasSuffix(got, marked(want)) {
			t.Errorf("got\n%swant\n%s", got, marked(want))
		}
	}
}

func TestAShortReplacedPasswordStaysHiddenToo(t *testing.T) {
	s := setOf("NewPw77Xx66")
	s.Diff("/password", "", "s3cr3t\n", "NewPw77Xx66\n")
	want := marked(" §\n+more\n")
	if got := s.Diff("/password", "", "s3cr3t\n", "s3cr3t\nmore\n").String(); !strings.HasSuffix(got, want) {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}

func TestAReplacedPasswordStaysHiddenWhenALaterDiffEditsItsLine(t *testing.T) {
	const before = "login OldPw99Zz88 at db1 with OldKey55Vv44\n"
	s := setOf("NewPw77Xx66", "NewKey33Tt22")
	s.Diff("/app.conf", "", before, "login NewPw77Xx66 at db1 with OldKey55Vv44\n")
	for _, c := range []struct{ after, want string }{
		{"login OldPw99Zz88 at db2 with OldKey55Vv44\n", "+login § at db2 with OldKey55Vv44\n"},
		{"login OldPw99Zz88 at db1 with NewKey33Tt22\n", "+login § at db1 with §\n"},
		{"# " + before, "+# login § at db1 with §\n"},
		{before + "end\n" + before, "+login § at db1 with §\n"},
	} {
		got := s.Diff("/app.conf", "", before, c.after).String()
		if !strings.Contains(got, marked(c.want)) || strings.Contains(got, "OldPw") {
			t.Errorf("got\n%swant\n%s", got, marked(c.want))
		}
	}
}

func TestAPasswordThatWasHiddenWithItsNeighboursStaysHiddenWithoutThem(t *testing.T) {
	const before = "login OldPw99Zz88 at home\n"
	s := setOf("NewPw77Xx66")
	s.Diff("/app.conf", "", before, "login NewPw77Xx66\n")
	want := marked("-login §\n+login § at work\n")
	if got := s.Diff("/app.conf", "", before, "login OldPw99Zz88 at work\n").String(); !strings.HasSuffix(got, want) {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}

func TestAnotherSetAdoptsWhatWasReplaced(t *testing.T) {
	const before = "pw=OldPw99Zz88\n"
	first := setOf("NewPw77Xx66")
	for range 2 {
		first.Diff("/app.conf", "", before, "pw=NewPw77Xx66\n")
	}
	taken := first.TakeReplaced()
	if len(taken) != 1 || first.TakeReplaced() != nil {
		t.Fatalf("took %v, and want the value once", taken)
	}
	second := NewSet()
	second.AdoptReplaced(taken[0])
	want := marked(" pw=§\n+more\n")
	if got := second.Diff("/app.conf", "", before, before+"more\n").String(); !strings.HasSuffix(got, want) {
		t.Errorf("got\n%swant\n%s", got, want)
	}
	if again := second.TakeReplaced(); again != nil {
		t.Errorf("it hands on %v, which is stored already", again)
	}
}
