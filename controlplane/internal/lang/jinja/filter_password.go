package jinja

import (
	"crypto/rand"
	"crypto/sha256"
	"crypto/sha512"
	"fmt"
	"hash"
	"strings"
	"sync"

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
	}
	scheme.rounds = rounds
	hashed, err := c.context.Env.hashes.of(scheme, password, salt)
	c.check(err)
	return value.Text(hashed)
}

// passwordHashes remembers hashes, which are slow by design, while a variable is rendered anew for each use and host.
type passwordHashes struct {
	// known maps a digest of all that goes into a hash to the func() (string, error) that gives it.
	known sync.Map
}

func (h *passwordHashes) of(scheme cryptScheme, password []byte, salt string) (string, error) {
	key := sha256.Sum256(fmt.Appendf(nil, "%s$%d$%s$%s", scheme.ident, scheme.rounds, salt, password))
	compute := sync.OnceValues(func() (string, error) { return scheme.crypt(password, salt) })
	first, _ := h.known.LoadOrStore(key, compute)
	return first.(func() (string, error))()
}

func (s cryptScheme) crypt(password []byte, salt string) (string, error) {
	switch {
	case strings.HasPrefix(s.ident, "2"):
		decoded, err := bcrypt.Base64Decode([]byte(salt))
		if err != nil {
			return "", err
		}
		key, err := bcrypt.Key(password[:min(len(password), 72)], decoded, s.rounds)
		return fmt.Sprintf("$%s$%02d$%s%s", s.ident, s.rounds, bcrypt.Base64Encode(decoded), key), err
	case s.hash == nil:
		return fmt.Sprintf("$1$%s$%s", salt, crypt.KeyMD5Crypt(password, []byte(salt))), nil
	case s.rounds != 5000:
		s.ident += fmt.Sprintf("$rounds=%d", s.rounds)
	}
	return fmt.Sprintf("$%s$%s$%s", s.ident, salt, crypt.KeySHACrypt(s.hash, password, []byte(salt), s.rounds)), nil
}
