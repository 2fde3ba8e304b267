package vault

import (
	"cmp"
	"crypto/hmac"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
)

// mostCachedKeys bounds the memory of a long-lived keyring.
const mostCachedKeys = 1 << 14

// Keyring decrypts with any of its identities. The zero Keyring has none. It is
// safe for concurrent use, as long as Identities is left alone meanwhile.
type Keyring struct {
	Identities []Identity
	// MatchLabels tries only the identities with the vault's own label.
	MatchLabels bool

	mu sync.Mutex
	// cache spares the milliseconds that PBKDF2 takes, for a value that many hosts use.
	cache map[keyID]func() (keys, error)
}

type keyID struct{ password, salt string }

// Decrypt opens a vault, and says which identity did it. As in Ansible, the
// vault's label only says which identity to try first.
func (k *Keyring) Decrypt(data []byte) (plaintext []byte, used Identity, err error) {
	sealed, err := parseEnvelope(data)
	if err != nil {
		return nil, Identity{}, err
	}
	for _, labelled := range []bool{true, false} {
		for _, id := range k.Identities {
			if (cmp.Or(id.Label, defaultLabel) == cmp.Or(sealed.label, defaultLabel)) != labelled ||
				k.MatchLabels && !labelled {
				continue
			}
			// Ansible takes a file's byte order mark for part of the password, but
			// an editor may have added it since.
			password := string(id.Password)
			for _, spelling := range slices.Compact([]string{password, strings.TrimPrefix(password, byteOrderMark)}) {
				derived, err := k.derive(spelling, sealed.salt)
				if err != nil {
					return nil, Identity{}, fmt.Errorf("cannot decrypt: %w", err)
				}
				if hmac.Equal(derived.sign(sealed.ciphertext), sealed.mac) {
					plaintext, err = derived.open(sealed.ciphertext)
					return plaintext, id, err
				}
			}
		}
	}
	return nil, Identity{}, k.refusal(sealed.label)
}

func (k *Keyring) refusal(label string) error {
	advice := "--vault-password-file FILE, --vault-id LABEL@FILE or --ask-vault-pass"
	if label != "" {
		advice = fmt.Sprintf("--vault-id %.64s@FILE or --ask-vault-pass", label)
	}
	if len(k.Identities) == 0 {
		return errors.New("cannot decrypt: no vault password was given; give one with " + advice)
	}
	return errors.New(
		"cannot decrypt: wrong vault password, or the vault was altered; give the right one with " + advice)
}

func (k *Keyring) derive(password string, salt []byte) (keys, error) {
	id := keyID{password, string(salt)}
	k.mu.Lock()
	derive := k.cache[id]
	if derive == nil {
		if k.cache == nil || len(k.cache) == mostCachedKeys {
			k.cache = map[keyID]func() (keys, error){}
		}
		derive = sync.OnceValues(func() (keys, error) { return deriveKeys(password, salt) })
		k.cache[id] = derive
	}
	k.mu.Unlock()
	return derive()
}
