package jinja

import (
	"crypto/sha512"
	"hash"
	"testing"
)

func TestAHashIsComputedOnce(t *testing.T) {
	digests := 0
	counted := func() hash.Hash {
		digests++
		return sha512.New()
	}
	scheme := cryptScheme{ident: "6", rounds: 1000, hash: counted}
	var hashes passwordHashes
	first := must(hashes.of(scheme, []byte("password"), "salt"))
	digests = 0
	if again := must(hashes.of(scheme, []byte("password"), "salt")); again != first || digests > 0 {
		t.Errorf("got %s after %s, from %d more digests", again, first, digests)
	}
}

func TestNoHashStandsInForAnother(t *testing.T) {
	c := &Context{Env: NewEnv()}
	seen := map[string]string{}
	for _, expression := range []string{
		"'ab' | password_hash('sha512', 'salt', rounds=1000)",
		"'ac' | password_hash('sha512', 'salt', rounds=1000)",
		"'b' | password_hash('sha512', 'salta', rounds=1000)",
		"'ab' | password_hash('sha512', 'salt', rounds=1001)",
		"'ab' | password_hash('sha256', 'salt', rounds=1000)",
		"'ab' | password_hash('md5', 'salt')",
		"'ab' | password_hash('bcrypt', '123456789012345678901.', rounds=4)",
		"'ab' | password_hash('bcrypt', '123456789012345678901.', rounds=4, ident='2y')",
		// Each of these draws a salt of its own.
		"'ab' | password_hash('sha512', rounds=1000)",
		"'ab' | password_hash('sha512', rounds=1000)",
	} {
		hashed := spelled(must(inline(c, "{{ "+expression+" }}")))
		if other, repeated := seen[hashed]; repeated {
			t.Errorf("%s gave the hash of %s", expression, other)
		}
		seen[hashed] = expression
	}
}
