package project

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/musterfleet/muster/controlplane/internal/lang/vault"
	"github.com/musterfleet/muster/proto/mask"
	"github.com/musterfleet/muster/proto/value"
)

var testIdentity = vault.Identity{Password: []byte("correct horse")}

func encrypted(t *testing.T, plaintext string) string {
	t.Helper()
	ciphertext, err := vault.EncryptWithSalt([]byte(plaintext), testIdentity, []byte("one key for all"))
	if err != nil {
		t.Fatal(err)
	}
	return string(ciphertext)
}

func writeFile(t *testing.T, path, text string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestVaultsAreFoundWhereverTheRunMayReadThem(t *testing.T) {
	t.Chdir(t.TempDir())
	found := map[string]bool{
		"site/config/prod/db.yml": true, "site/.private/db": true, "site/roles/web/files/db.yaml": true,
		"shared/db.vault": true, "stages/prod.yml": true, "many/db.yml": true, "linked/db.yml": true,
		"all-roles/web/vars/main.yml": true, "nested/db.yml": true,
		"unrelated/db.yml": false, "site/.git/db.yml": false,
	}
	for path := range found {
		ciphertext := encrypted(t, "4471-of-"+path)
		writeFile(t, path, "key: !vault |\n  "+strings.ReplaceAll(ciphertext, "\n", "\n  "))
	}
	writeFile(t, "site/play.yml", `
- vars_files: [../shared/db.vault]
  tasks:
    - ansible.builtin.include_vars: "{{ playbook_dir }}/../stages/{{ stage }}.yml"
    - include_vars: dir=../many
    - include_tasks: {file: ../nested/tasks.inc}
`)
	writeFile(t, "nested/tasks.inc", "- include_vars: db.yml")
	for link, target := range map[string]string{"site/link": "../linked", "site/ring": "."} {
		if err := os.Symlink(target, link); err != nil {
			t.Fatal(err)
		}
	}
	secrets := mask.NewSet()
	files := New(&vault.Keyring{Identities: []vault.Identity{testIdentity}}, secrets)

	files.FindVaults(Places{Playbooks: []string{"site/play.yml"}, Dirs: []string{"missing", "all-roles"}})

	secrets.Hide("This waits for the search.")
	for path, want := range found {
		if secrets.Has("4471-of-"+path) != want {
			t.Errorf("the value in %s is a secret: %v", path, !want)
		}
	}
}

func TestANumberIsSecretAsWrittenAndAsRead(t *testing.T) {
	path := filepath.Join(t.TempDir(), "vault.yml")
	writeFile(t, path, encrypted(t, "pin: 0123\ndoor: 0456\nworkers: 12\n"))
	secrets := mask.NewSet()
	files := New(&vault.Keyring{Identities: []vault.Identity{testIdentity}}, secrets)

	variables, err := files.Vars(path)
	if err != nil {
		t.Fatal(err)
	}

	shown := variables.Set("text", value.Text("0123 83 0456 12")).Set("rc", value.Int(83))
	got := strings.ReplaceAll(value.Repr(secrets.Value(shown).Get()), mask.Placeholder, "§")
	if want := "{'pin': '§', 'door': '§', 'workers': 12, 'text': '§ § § 12', 'rc': 83}"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if names, _ := secrets.Weak(); strings.Join(names, " ") != "pin" {
		t.Errorf("%q are weak", names)
	}
}

func TestEncryptedFilesAreKnownBeforeTheyAreRead(t *testing.T) {
	t.Chdir(t.TempDir())
	for path, plaintext := range map[string]string{
		"app.env":                 "API_KEY=En6Vq7Fx4Zp5Kg\n",
		"tls_key":                 "Tl5Kq8Vx3Zn6\n",
		"roles/web/files/k8s.yml": "kind: Secret\ntoken: Ro5Lq8Vx3Zn6\n",
		"templates/app.conf":      "{{ listen_address_v4 }} Te4Mp7La2Te9",
		"host_vars/other":         "release: shop-4471\npw: x7Q\ntokens: {Kt7Yp2Qw9Zx4Lm8Nb3: ci}\n",
		"hosts.ini":               "node-4471-a ansible_password=In3Ve8Nt5Or\nnode-4471-b\n",
		"large.bin":               strings.Repeat("La7Rg3Fi9Le2\n", 30_000),
	} {
		writeFile(t, path, encrypted(t, plaintext))
	}
	if err := syscall.Mkfifo("pipe.env", 0o600); err != nil {
		t.Fatal(err)
	}
	secrets := mask.NewSet()
	files := New(&vault.Keyring{Identities: []vault.Identity{testIdentity}}, secrets)
	files.Public = []string{"release"}

	files.FindVaults(Places{Playbooks: []string{"play.yml"}, Inventories: []string{"hosts.ini"}})

	const hidden = "En6Vq7Fx4Zp5Kg Tl5Kq8Vx3Zn6 Ro5Lq8Vx3Zn6 Te4Mp7La2Te9 x7Q Kt7Yp2Qw9Zx4Lm8Nb3 In3Ve8Nt5Or "
	const shown = "Secret listen_address_v4 shop-4471 node-4471-b La7Rg3Fi9Le2"
	if got := secrets.Hide(hidden + shown); got != strings.Repeat(mask.Placeholder+" ", 7)+shown {
		t.Errorf("got %s", got)
	}
}
