// Package vault reads and writes the Ansible Vault formats 1.1 and 1.2: AES-256
// in counter mode under HMAC-SHA256, with keys from PBKDF2.
package vault

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
)

const (
	saltSize   = 32
	keySize    = 32
	iterations = 10_000
)

// Encrypt returns plaintext as a vault: in format 1.2 when the identity has a
// label other than "default", and else in 1.1.
func Encrypt(plaintext []byte, id Identity) ([]byte, error) {
	return EncryptWithSalt(plaintext, id, nil)
}

// EncryptWithSalt is [Encrypt] with the same result every time, unless salt is empty.
func EncryptWithSalt(plaintext []byte, id Identity, salt []byte) ([]byte, error) {
	if len(id.Password) == 0 {
		return nil, errors.New("cannot encrypt with an empty vault password")
	}
	if strings.ContainsFunc(id.Label, func(r rune) bool { return r == ';' || unicode.IsControl(r) }) {
		return nil, fmt.Errorf("the vault id %q cannot contain a semicolon or a control character", id.Label)
	}
	sealed := envelope{salt: salt}
	if id.Label != defaultLabel {
		sealed.label = id.Label
	}
	if len(salt) == 0 {
		sealed.salt = make([]byte, saltSize)
		_, _ = rand.Read(sealed.salt) // It never fails.
	}
	k, err := deriveKeys(string(id.Password), sealed.salt)
	if err != nil {
		return nil, err
	}
	padding := aes.BlockSize - len(plaintext)%aes.BlockSize
	sealed.ciphertext = k.crypt(slices.Concat(plaintext, bytes.Repeat([]byte{byte(padding)}, padding)))
	sealed.mac = k.sign(sealed.ciphertext)
	return sealed.format(), nil
}

// Label returns the vault id that a vault carries, if any.
func Label(data []byte) string {
	sealed, _ := parseEnvelope(data) // A damaged vault has none.
	return sealed.label
}

// keys is what one password and one salt give.
type keys struct {
	block      cipher.Block
	macKey, iv []byte
}

func deriveKeys(password string, salt []byte) (keys, error) {
	material, err := pbkdf2.Key(sha256.New, password, salt, iterations, 2*keySize+aes.BlockSize)
	if err != nil {
		return keys{}, err
	}
	block, err := aes.NewCipher(material[:keySize])
	return keys{block, material[keySize : 2*keySize], material[2*keySize:]}, err
}

func (k keys) crypt(in []byte) []byte {
	out := make([]byte, len(in))
	cipher.NewCTR(k.block, k.iv).XORKeyStream(out, in)
	return out
}

func (k keys) sign(ciphertext []byte) []byte {
	mac := hmac.New(sha256.New, k.macKey)
	mac.Write(ciphertext)
	return mac.Sum(nil)
}

// open decrypts ciphertext that has been authenticated, and is whole blocks.
func (k keys) open(ciphertext []byte) ([]byte, error) {
	padded := k.crypt(ciphertext)
	last := padded[len(padded)-1:]
	padding := int(last[0])
	if padding == 0 || padding > aes.BlockSize || !bytes.HasSuffix(padded, bytes.Repeat(last, padding)) {
		return nil, damaged("its padding is wrong")
	}
	return padded[:len(padded)-padding], nil
}
