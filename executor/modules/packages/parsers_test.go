package packages

import (
	"bytes"
	"math/rand/v2"
	"os/exec"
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
		if again, err := parseKeys([]byte(armor(keys))); err != nil || !bytes.Equal(joinKeys(again), joinKeys(keys)) {
			t.Errorf("%x came back as %x, %v", joinKeys(keys), joinKeys(again), err)
		}
	})
}
