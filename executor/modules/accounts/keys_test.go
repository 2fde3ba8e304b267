package accounts

import (
	"os"
	"path/filepath"
	"testing"
)

func TestPublicKeyAloneIsNotOverwritten(t *testing.T) {
	path := filepath.Join(t.TempDir(), "id")
	u := &userTask{}
	u.GenerateKey = true
	u.KeyFile = path
	if !u.planKey().Changes() {
		t.Error("no key is planned where there is none")
	}
	if err := os.WriteFile(path+".pub", nil, 0o600); err != nil {
		t.Fatal(err)
	}
	if u.planKey().Changes() {
		t.Error("a key is planned over a public one")
	}
}

func TestLastLineOfAnAuthorizedKeyCounts(t *testing.T) {
	args := authorizedKeyArgs{Key: "ssh-rsa AAAA first\nssh-rsa BBBB other\nssh-rsa AAAA last"}
	keys, err := args.keys(t.Context(), nil)
	if err != nil || len(keys) != 2 || keys[1].comment != "last" {
		t.Errorf("got %v, %v", keys, err)
	}
}
