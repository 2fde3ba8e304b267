// Package encryption encrypts what the server stores of projects and runs.
//
// A sealed text is a version byte, four bytes that name the key, a nonce, and
// XChaCha20-Poly1305 ciphertext. Every later release must open version 1.
package encryption

import (
	"bytes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/crypto/chacha20poly1305"
)

const (
	// KeySize is the length of a key.
	KeySize = chacha20poly1305.KeySize
	version = 1
)

// Key seals and opens. It is safe for concurrent use.
type Key struct {
	aead      cipher.AEAD
	digestKey []byte
	header    []byte
}

// New returns the key for [KeySize] random bytes.
func New(secret []byte) (*Key, error) {
	if len(secret) != KeySize {
		return nil, fmt.Errorf("the key has %d bytes, not %d", len(secret), KeySize)
	}
	aead, err := chacha20poly1305.NewX(sign(secret, []byte("encrypt")))
	header := append([]byte{version}, sign(secret, []byte("name"))[:4]...)
	return &Key{aead: aead, digestKey: sign(secret, []byte("digest")), header: header}, err
}

func sign(key, data []byte) []byte {
	mac := hmac.New(sha256.New, key)
	mac.Write(data)
	return mac.Sum(nil)
}

// Digest names data without letting anyone test a guess at it.
func (k *Key) Digest(data []byte) string { return hex.EncodeToString(sign(k.digestKey, data)[:16]) }

// Seal encrypts data. It opens only for the same place, so rows cannot be swapped.
func (k *Key) Seal(place string, data []byte) []byte {
	nonce := make([]byte, k.aead.NonceSize())
	rand.Read(nonce)
	return k.aead.Seal(slices.Concat(k.header, nonce), nonce, data, []byte(place))
}

// Open decrypts what was sealed for place.
func (k *Key) Open(place string, sealed []byte) ([]byte, error) {
	rest, ours := bytes.CutPrefix(sealed, k.header)
	switch size := k.aead.NonceSize(); {
	case len(sealed) > 0 && sealed[0] > version:
		return nil, fmt.Errorf("%s was written by a newer release of muster, in format %d", place, sealed[0])
	case !ours:
		return nil, fmt.Errorf("%s was encrypted under another key; restore the key that belongs to this database",
			place)
	case len(rest) >= size:
		if data, err := k.aead.Open(nil, rest[:size], rest[size:], []byte(place)); err == nil {
			return data, nil
		}
	}
	return nil, errors.New(place + " is damaged")
}
