// Package checksum computes digests under the names that playbooks give them.
package checksum

import (
	"context"
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha3"
	"crypto/sha512"
	"encoding/hex"
	"fmt"
	"hash"
	"io"
)

// New returns an empty digest.
func New(algorithm string) (hash.Hash, error) {
	switch algorithm {
	case "md5":
		return md5.New(), nil
	case "sha1":
		return sha1.New(), nil
	case "sha224":
		return sha256.New224(), nil
	case "sha256":
		return sha256.New(), nil
	case "sha384":
		return sha512.New384(), nil
	case "sha512":
		return sha512.New(), nil
	case "sha3_256":
		return sha3.New256(), nil
	case "sha3_512":
		return sha3.New512(), nil
	}
	return nil, fmt.Errorf(
		"the checksum algorithm %q is not one of md5, sha1, sha224, sha256, sha384, sha512, sha3_256 and sha3_512",
		algorithm)
}

// Of returns, in hexadecimal, the digest of what copyTo writes.
func Of(ctx context.Context, algorithm string, copyTo func(context.Context, io.Writer) error) (string, error) {
	digest, err := New(algorithm)
	if err != nil {
		return "", err
	}
	err = copyTo(ctx, digest)
	return hex.EncodeToString(digest.Sum(nil)), err
}
