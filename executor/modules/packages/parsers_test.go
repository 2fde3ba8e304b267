package packages

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"strconv"
	"strings"
	"testing"
)

func TestVersionsAreOrderedAsByDpkg(t *testing.T) {
	if compareVersions("1.0~rc1", "1.0") >= 0 || compareVersions("1:0.9", "2") <= 0 ||
		compareVersions("1.010-0", "1.10") != 0 {
		t.Error("a tilde, an epoch or a zero is misjudged")
	}
	if _, err := exec.LookPath("dpkg"); err != nil {
		t.Skip("needs dpkg")
	}
	random := rand.New(rand.NewPCG(1, 2))
	version := func() string {
		text := []string{"1", "1", "0:1", "1:1"}[random.IntN(4)]
		for range random.IntN(4) {
			text += []string{".", "0", "9", "10", "~", "+", "a", "Z", "-1"}[random.IntN(9)]
		}
		return text
	}
	for range 200 {
		a := version()
		b := version()
		relation := []string{"lt", "eq", "gt"}[compareVersions(a, b)+1]
		if err := exec.Command("dpkg", "--compare-versions", a, relation, b).Run(); err != nil {
			t.Errorf("dpkg denies that %s %s %s", a, relation, b)
		}
	}
}

func FuzzKeysSurviveArmor(f *testing.F) {
	f.Add([]byte{0x98, 1, 4, 0xce, 2, 6, 0})
	f.Add([]byte{0xc6, 255, 255, 255, 255, 255})
	f.Add([]byte("-----BEGIN PGP PUBLIC KEY BLOCK-----\r\nComment: x\r\n\r\nmAEE\r\n=abcd\r\n-----END"))
	f.Fuzz(func(t *testing.T, data []byte) {
		keys, err := parseKeys(data)
		if err != nil {
			return
		}
		unexpired(keys)
		if again, err := parseKeys([]byte(armor(keys))); err != nil || !bytes.Equal(joinKeys(again), joinKeys(keys)) {
			t.Errorf("%x came back as %x, %v", joinKeys(keys), joinKeys(again), err)
		}
	})
}

func TestVersionsAreOrderedAsByRPM(t *testing.T) {
	if compareRPMVersions("1.0~rc1-1", "1.0-1") >= 0 || compareRPMVersions("1:0.9-1", "2-1") <= 0 ||
		compareRPMVersions("0:1.010-1", "1.10-1") != 0 {
		t.Error("a tilde, an epoch or a zero is misjudged")
	}
	if _, err := exec.LookPath("rpm"); err != nil {
		t.Skip("needs rpm")
	}
	random := rand.New(rand.NewPCG(1, 2))
	version := func() string {
		text := []string{"1", "1", "0:1", "1:1"}[random.IntN(4)]
		for range random.IntN(4) {
			text += []string{".", "0", "9", "10", "~", "^", "_", "a", "Z"}[random.IntN(9)]
		}
		return text + []string{"-1", "-1", "-2.el9"}[random.IntN(3)]
	}
	var pairs [][2]string
	var words []string
	for range 500 {
		pair := [2]string{version(), version()}
		pairs = append(pairs, pair)
		words = append(words, "--eval", fmt.Sprintf("%%{lua:print(rpm.vercmp(%q, %q))}", pair[0], pair[1]))
	}
	out, err := exec.Command("rpm", words...).Output()
	orders := strings.Fields(string(out))
	if err != nil || len(orders) != len(pairs) {
		t.Fatalf("%v: %s", err, out)
	}
	for i, pair := range pairs {
		if got := compareRPMVersions(pair[0], pair[1]); strconv.Itoa(got) != orders[i] {
			t.Errorf("%q compare as %d, and by rpm as %s", pair, got, orders[i])
		}
	}
}

// The record is one that dnf5 5.4 wrote.
func TestTheSolversRecordIsRead(t *testing.T) {
	var got transaction
	got.readSolverResult(`downgrade lib-2.0-1.noarch@@System lib-1.0-1.noarch@own
erase oldname-1.0-1.noarch@@System newname-2.0-1.noarch@own
install dated-1:1.0-1.noarch@@commandline
install newname-2.0-1.noarch@own
problem 2c6b38d1 info nothing provides unobtainable needed by broken-1.0-1.noarch
`)
	if fmt.Sprint(got.Added, got.Removed) !=
		"[lib-1.0-1.noarch dated-1:1.0-1.noarch newname-2.0-1.noarch] [lib-2.0-1.noarch oldname-1.0-1.noarch]" {
		t.Errorf("got %+v", got)
	}
}

func FuzzWhatManagersPrint(f *testing.F) {
	f.Add("upgrade a-1-1.noarch@@System a-2-1.noarch@own\ninstall .\nerase -")
	f.Add("\x04\x13\x01\x08\x00\x06\x05\x09\x00\x00\x00\x01\x00\x00")
	f.Fuzz(func(t *testing.T, text string) {
		var read transaction
		read.readSolverResult(text)
		if planPackages("install", read.Added, read.Removed).Changes() != (len(read.Added)+len(read.Removed) > 0) {
			t.Errorf("%+v was misjudged", read)
		}
		if compareRPMVersions(text, text) != 0 {
			t.Error("a version differs from itself")
		}
		parseSelfSignature([]byte(text))
	})
}
