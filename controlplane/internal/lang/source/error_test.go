package source

import (
	"strings"
	"testing"
)

func TestALongLineIsMaskedBeforeItIsCut(t *testing.T) {
	secret := strings.Repeat("s3cret", 60)
	file := &File{Path: "f", Text: "first\r\n" + secret + " é: wrong " + strings.Repeat("x", 500) + "\r\n"}
	hide := func(line string) string { return strings.ReplaceAll(line, secret, "***") }
	shown := Explain(Errorf(Pos{file, 2, len(secret) + 5}, "bad").WithHint("mend it"), hide)
	want := "f:2:365: bad\n    2 | *** é: wrong " + strings.Repeat("x",
		excerptWidth-13) + "\n      |        ^^^^^\n   mend it"
	if shown != want {
		t.Errorf("got\n%s", shown)
	}
}

func TestAConfidentialFileIsNotQuoted(t *testing.T) {
	file := &File{Path: "f", Text: "password: x", Confidential: true}
	if shown := Explain(Errorf(Pos{file, 1, 1}, "bad"), strings.ToLower); shown != "f:1:1: bad" {
		t.Errorf("got %q", shown)
	}
}
