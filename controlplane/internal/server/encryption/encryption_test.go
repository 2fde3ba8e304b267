package encryption

import (
	"bytes"
	"encoding/hex"
	"strings"
	"testing"
)

// stored is version 1 of the format. It must never be changed to make this test pass.
const stored = "01ab12a18fbdb690d65a908d54f60954e31282d81504531416240d6262ce799cb0447ae30165da203b76455fe2b91d380e0b68d147"

func keyOf(t *testing.T, fill byte) *Key {
	t.Helper()
	key, err := New(bytes.Repeat([]byte{fill}, KeySize))
	if err != nil {
		t.Fatal(err)
	}
	return key
}

func TestWhatWasStoredOpensOnlyWholeAndInItsPlace(t *testing.T) {
	key := keyOf(t, 1)
	sealed, _ := hex.DecodeString(stored)
	for _, text := range [][]byte{sealed, key.Seal("here", []byte("a secret"))} {
		if data, err := key.Open("here", text); string(data) != "a secret" {
			t.Fatalf("got %q, %v from %x", data, err, key.Seal("here", []byte("a secret")))
		}
	}
	refused := func(key *Key, place string, sealed []byte, want string) {
		t.Helper()
		if _, err := key.Open(place, sealed); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%x: want %q, got %v", sealed, want, err)
		}
	}
	refused(key, "there", sealed, "damaged")
	refused(keyOf(t, 2), "here", sealed, "another key")
	refused(key, "here", append([]byte{version + 1}, sealed[1:]...), "newer release")
	for i := range sealed {
		flipped := bytes.Clone(sealed)
		flipped[i] ^= 1
		refused(key, "here", flipped, "")
		refused(key, "here", sealed[:i], "")
	}
}
