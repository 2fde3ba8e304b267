package vault

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

var (
	plain = Identity{Label: "default", Password: []byte("example pässword")}
	prod  = Identity{Label: "prod", Password: []byte("example-prod")}
)

// The files in testdata were written by ansible-vault 2.20, with the passwords above.
func testdata(t testing.TB, name string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("testdata", name))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestDecryptsWhatAnsibleWrote(t *testing.T) {
	ring := Keyring{Identities: []Identity{{Label: "other", Password: []byte("no")}, plain, prod}}
	v11 := testdata(t, "1.1.vault")
	var group sync.WaitGroup
	for name, c := range map[string]struct{ data, want, label string }{
		"1.1":      {v11, "city: Zürich\n", "default"},
		"1.2":      {testdata(t, "1.2.vault"), "sixteen bytes..\n", "prod"},
		"empty":    {testdata(t, "empty.vault"), "", "default"},
		"CRLF":     {byteOrderMark + strings.ReplaceAll(v11, "\n", "\r\n"), "city: Zürich\n", "default"},
		"indented": {"\n    " + strings.ReplaceAll(v11, "\n", "\n    "), "city: Zürich\n", "default"},
	} {
		group.Go(func() {
			got, used, err := ring.Decrypt([]byte(c.data))
			if err != nil || string(got) != c.want || used.Label != c.label || !IsEncrypted([]byte(c.data)) {
				t.Errorf("%s: got %q by %q, %v", name, got, used.Label, err)
			}
		})
	}
	group.Wait()
}

func TestLabelAndByteOrderMarkDoNotStandInTheWay(t *testing.T) {
	ring := Keyring{Identities: []Identity{{Label: "dev", Password: []byte(byteOrderMark + "example-prod")}}}
	if _, used, err := ring.Decrypt([]byte(testdata(t, "1.2.vault"))); err != nil || used.Label != "dev" {
		t.Errorf("got %q, %v", used.Label, err)
	}
}

func TestAnsibleDecryptsWhatWasWritten(t *testing.T) {
	if testing.Short() {
		t.Skip("not with -short: it needs Ansible")
	}
	program, err := exec.LookPath("ansible-vault")
	if err != nil {
		if os.Getenv("CI") == "true" {
			t.Fatal(err)
		}
		t.Skip(err)
	}
	dir := t.TempDir()
	args, want := []string{"view"}, ""
	for _, id := range []Identity{plain, prod} {
		text := "for " + id.Label + ": é"
		sealed, err := Encrypt([]byte(text), id)
		if err != nil {
			t.Fatal(err)
		}
		args = append(args, "--vault-id", id.Label+"@"+write(t, dir, id.Label+".txt", string(id.Password), 0o600))
		write(t, dir, id.Label, string(sealed), 0o600)
		want += text + "\n"
	}
	command := exec.CommandContext(t.Context(), program, append(args, plain.Label, prod.Label)...)
	command.Dir = dir
	command.Env = append(os.Environ(), "ANSIBLE_HOME="+dir, "LC_ALL=C.UTF-8")
	if got, err := command.Output(); err != nil || string(got) != want {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestRoundTrip(t *testing.T) {
	random := rand.NewChaCha8([32]byte{1})
	for size := range 35 {
		id, header := plain, "$ANSIBLE_VAULT;1.1;AES256\n"
		if size%2 == 1 {
			id, header = prod, "$ANSIBLE_VAULT;1.2;AES256;prod\n"
		}
		want := make([]byte, size)
		_, _ = random.Read(want)
		sealed, err := Encrypt(want, id)
		if err != nil || !bytes.HasPrefix(sealed, []byte(header)) {
			t.Fatalf("got %q, %v", sealed, err)
		}
		got, _, err := (&Keyring{Identities: []Identity{id}}).Decrypt(sealed)
		if err != nil || !bytes.Equal(got, want) {
			t.Errorf("got %x, %v, want %x", got, err, want)
		}
	}
	for _, id := range []Identity{{Label: "empty"}, {Label: "a;b", Password: prod.Password}} {
		if _, err := Encrypt(nil, id); err == nil {
			t.Errorf("encrypted for %q", id.Label)
		}
	}
}

func TestErrorsSayWhatToDo(t *testing.T) {
	good := testdata(t, "1.2.vault")
	altered := []byte(good)
	if last := &altered[len(altered)-2]; *last == '1' {
		*last = '2'
	} else {
		*last = '1'
	}
	for _, c := range []struct {
		data string
		ids  []Identity
		want string
	}{
		{good, nil, "no vault password was given; give one with --vault-id prod@FILE"},
		{good, []Identity{plain}, "wrong vault password"},
		{string(altered), []Identity{prod}, "was altered"},
		{good[:len(good)-9], []Identity{prod}, "damaged"},
		{good + "zz", []Identity{prod}, "damaged"},
		{strings.ReplaceAll(good, "\n", " "), []Identity{prod}, "!vault |"},
		{"$ANSIBLE_VAULT;1.1\n00", nil, "incomplete"},
		{strings.Replace(good, "1.2;AES256", "1.0;AES", 1), nil, "only 1.1 and 1.2"},
		{"a: 1", nil, "not a vault"},
	} {
		_, _, err := (&Keyring{Identities: c.ids}).Decrypt([]byte(c.data))
		if err == nil || !strings.Contains(err.Error(), c.want) || !strings.Contains(err.Error(), "decrypt") {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}

func write(t *testing.T, dir, name, content string, mode os.FileMode) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(content), mode); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestReadIdentity(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	t.Setenv("HOME", dir)
	for name, content := range map[string]string{"file": " secret \r\n", "a@b": "at", "blank": "\n"} {
		write(t, dir, name, content, 0o600)
	}
	for name, content := range map[string]string{
		"script": "#!/bin/sh\necho \" s$*\"", "keys-client.sh": "#!/bin/sh\necho \"$@\"",
		"fails": "#!/bin/sh\nexit 3", "endless": "#!/bin/sh\nexec yes", "text": "secret",
	} {
		write(t, dir, name, content, 0o700)
	}
	prompt := func(label string) ([]byte, error) { return []byte("typed for " + label + "\n"), nil }
	for spec, want := range map[string]string{
		"file":               "default=secret",
		"dev@~/file":         "dev=secret",
		"a@b":                "default=at",
		"dev@script":         "dev= s",
		"dev@keys-client.sh": "dev=--vault-id dev",
		"dev@prompt":         "dev=typed for dev",
		"missing":            `"missing" does not exist`,
		"blank":              "is empty",
		"fails":              "ended with exit status 3",
		"endless":            "limit of 1 MiB",
		"text":               "chmod -x",
	} {
		id, err := ReadIdentity(t.Context(), spec, prompt)
		got := id.Label + "=" + string(id.Password)
		if got != want && (err == nil || !strings.Contains(err.Error(), want)) {
			t.Errorf("%s: got %q, %v, want %q", spec, got, err, want)
		}
	}

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := ReadIdentity(ctx, "script", nil); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func FuzzParseEnvelope(f *testing.F) {
	f.Add(testdata(f, "1.1.vault"))
	f.Add(testdata(f, "1.2.vault"))
	f.Fuzz(func(t *testing.T, data string) {
		first, err := parseEnvelope([]byte(data))
		if err != nil {
			return
		}
		second, err := parseEnvelope(first.format())
		if err != nil || !bytes.Equal(first.format(), second.format()) {
			t.Errorf("%q does not survive being written: %v", data, err)
		}
	})
}
