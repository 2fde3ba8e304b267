package jinja

import (
	"crypto/rand"
	"crypto/sha256"
	"crypto/sha512"
	"fmt"
	"hash"
	"strings"

	"github.com/go-crypt/x/bcrypt"
	"github.com/go-crypt/x/crypt"

	"github.com/musterfleet/muster/controlplane/internal/lang/jinja/python"
	"github.com/musterfleet/muster/proto/value"
)

const maxRounds = 10_000_000

// cryptScheme has the defaults of passlib, which Ansible uses.
type cryptScheme struct {
	ident            string
	saltSize, rounds int
	hash             func() hash.Hash
}

func passwordHash(c *call) value.Value {
	name := c.oneOf("hashtype", strings.TrimSuffix(c.text(0, "sha512"), "_crypt"),
		[]string{"sha512", "sha256", "md5", "bcrypt", "blowfish"})
	scheme, isCrypt := map[string]cryptScheme{
		"sha512": {"6", 16, 656000, sha512.New}, "sha256": {"5", 16, 535000, sha256.New}, "md5": {"1", 8, 1000, nil},
	}[name]
	if !isCrypt {
		scheme = cryptScheme{ident: c.choice(4, "2b", "2a", "2y"), saltSize: 22, rounds: 12}
	}
	password := []byte(c.mustBeText(c.in))
	rounds := c.integer(3, scheme.rounds)
	salt := c.text(1, rand.Text()[:max(0, min(c.integer(2, scheme.saltSize), scheme.saltSize))])
	switch {
	case len(salt) > scheme.saltSize || !isCrypt && len(salt) != scheme.saltSize ||
		strings.Trim(salt, python.Alphanumerics+"./") != "":
		return c.fail("the salt for %s is up to %d letters, digits, dots and slashes (for bcrypt, exactly that many)",
			name, scheme.saltSize)
	case isCrypt && (rounds < 1000 || rounds > maxRounds), !isCrypt && (rounds < 4 || rounds > 18):
		return c.fail("the limits on rounds are 1000 to %d, and 4 to 18 for bcrypt", maxRounds)
	case !isCrypt:
		decoded, err := bcrypt.Base64Decode([]byte(salt))
		c.check(err)
		key, err := bcrypt.Key(password[:min(len(password), 72)], decoded, rounds)
		c.check(err)
		return value.Text(fmt.Sprintf("$%s$%02d$%s%s", scheme.ident, rounds, bcrypt.Base64Encode(decoded), key))
	case scheme.hash == nil:
		return value.Text(fmt.Sprintf("$1$%s$%s", salt, crypt.KeyMD5Crypt(password, []byte(salt))))
	case rounds != 5000:
		scheme.ident += fmt.Sprintf("$rounds=%d", rounds)
	}
	return value.Text(
		fmt.Sprintf("$%s$%s$%s", scheme.ident, salt, crypt.KeySHACrypt(scheme.hash, password, []byte(salt), rounds)))
}
