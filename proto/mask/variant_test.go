package mask

import (
	"slices"
	"testing"
)

func TestWhatAShellCutsASecretIntoIsHidden(t *testing.T) {
	for _, c := range []struct{ secret, text, want string }{
		{"Zq8Lm2&Kx9Pw4v", "+ true -pZq8Lm2\nsh: 1: Kx9Pw4v: not found", "+ true -p§\nsh: 1: §: not found"},
		{"Ab3dE9$Fg7hJk2", "Ab3dE9 Fg7hJk2: unbound xAb3dE9", "§ §: unbound xAb3dE9"},
		{"aB3$Fg7-xY9", "aB3-xY9", "§"},
		{"q7Z'w2K'p9", "q7Zw2Kp9", "§"},
		{"A=1\nDB_PASS='Qw7!zR2m;Lp4x9'", "Lp4x9: not found", "§: not found"},
		{"Zq8L{{Kx9Pw4}}m2", "'Kx9Pw4' is undefined", "'§' is undefined"},
		{"Hello, Tom & Jerry (since 2024-01-01)", "Hello, Jerry 2024-01-01", "Hello, Jerry 2024-01-01"},
		{"{{ db_login | b64encode }}", "b64encode", "b64encode"},
	} {
		s := setOf(c.secret)
		for _, got := range []string{s.Hide(c.text), streamed(s, c.text, 1)} {
			if got != marked(c.want) {
				t.Errorf("with %q, %q gives %q, want %q", c.secret, c.text, got, c.want)
			}
		}
	}
}

func TestANodeIsToldOnlyTheFragmentThatItIsSent(t *testing.T) {
	s := setOf("Zq8Lm2&Kx9Pw4v")
	for _, text := range []string{"Zq8Lm2&Kx9Pw4v", "Kx9Pw4v"} {
		if got := s.In("echo " + text); !slices.Equal(got, []string{text}) {
			t.Errorf("In(%q) = %q", text, got)
		}
	}
}

func TestASecretOfALongListGetsItsVariantsWhenItIsSent(t *testing.T) {
	const secret, text = "Zq8Lm2&Kx9Pw4v", "Kx9Pw4v ZQ8LM2&KX9PW4V"
	s := NewSet()
	s.AddAll(append([]string{secret}, benchSecrets("numbered", mostVaried)...))
	if got := s.Hide(text); got != text {
		t.Errorf("before it is sent, Hide gives %q", got)
	}
	s.Sending(secret)
	if got := s.Hide(text); got != marked("§ §") {
		t.Errorf("Hide gives %q", got)
	}
}
