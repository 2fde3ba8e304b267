package jinja

import (
	"crypto/md5"
	"crypto/rand"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha3"
	"crypto/sha512"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"hash"
	"maps"
	"slices"
	"strings"

	"github.com/go-crypt/x/bcrypt"
	"github.com/go-crypt/x/crypt"
	"github.com/google/uuid"
	"golang.org/x/crypto/blake2b"
	"golang.org/x/crypto/blake2s"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"

	"github.com/musterfleet/muster/controlplane/internal/jinja/python"
	"github.com/musterfleet/muster/proto/value"
)

const maxRounds = 10_000_000

func encodingFilters() []spec {
	return []spec{
		{"b64encode", "encoding? urlsafe?", deep, func(c *call) value.Value {
			return value.Text(c.alphabet().EncodeToString([]byte(c.encode(c.bytes(), c.text(0, "utf-8")))))
		}, "Encodes text as base64."},
		{"b64decode", "encoding? urlsafe?", deep, base64Decode, "Decodes base64."},
		{"hash", "hashtype?", deep, func(c *call) value.Value { return c.digest(c.text(0, "sha1")) }, "Gives a digest in hexadecimal."},
		{"sha1 checksum", "", deep, func(c *call) value.Value { return c.digest("sha1") }, "Gives the SHA-1 digest."},
		{"md5", "", deep, func(c *call) value.Value { return c.digest("md5") }, "Gives the MD5 digest."},
		{"to_uuid", "namespace?", deep, toUUID, "Derives a UUID from text."},
		{"password_hash", "hashtype? salt? salt_size? rounds? ident?", deep, passwordHash, "Hashes a password for /etc/shadow."},
	}
}

func (c *call) bytes() string {
	if data, ok := c.in.(value.Bytes); ok {
		return string(data)
	}
	return c.subject()
}

func (c *call) charset(name string) encoding.Encoding {
	switch strings.NewReplacer("-", "", "_", "").Replace(strings.ToLower(name)) {
	case "utf8", "ascii":
	case "utf16":
		return unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)
	case "utf16le":
		return unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	case "utf16be":
		return unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	case "latin1", "iso88591":
		return charmap.ISO8859_1
	case "cp1252", "windows1252":
		return charmap.Windows1252
	default:
		c.failHint("use utf-8, utf-16, utf-16-le, utf-16-be, latin-1 or cp1252", "unknown encoding: %s", name)
	}
	return encoding.Nop
}

func (c *call) encode(text, charset string) string {
	data, err := c.charset(charset).NewEncoder().String(text)
	c.check(err)
	return data
}

func (c *call) decode(data, charset string) string {
	text, err := c.charset(charset).NewDecoder().String(data)
	c.check(err)
	return text
}

func (c *call) alphabet() *base64.Encoding {
	if c.flag(1, false) {
		return base64.URLEncoding
	}
	return base64.StdEncoding
}

func base64Decode(c *call) value.Value {
	text := c.bytes()
	if c.flag(1, false) {
		text = strings.NewReplacer("-", "+", "_", "/").Replace(text)
	}
	// Python skips what is not in the alphabet, and takes any padding that is enough.
	digits := strings.Map(func(r rune) rune {
		if strings.ContainsRune(python.Alphanumerics+"+/", r) {
			return r
		}
		return -1
	}, text)
	data, err := base64.RawStdEncoding.DecodeString(digits)
	if err != nil || strings.Count(text, "=") < -len(digits)&3 {
		return c.fail("b64decode cannot read its input: incorrect padding")
	}
	return value.Text(c.decode(string(data), c.text(0, "utf-8")))
}

func (c *call) digest(name string) value.Value {
	hashes := map[string]func() hash.Hash{
		"md5": md5.New, "sha1": sha1.New, "sha224": sha256.New224, "sha256": sha256.New, "sha384": sha512.New384, "sha512": sha512.New,
		"sha512_224": sha512.New512_224, "sha512_256": sha512.New512_256,
		"sha3_224": func() hash.Hash { return sha3.New224() }, "sha3_256": func() hash.Hash { return sha3.New256() },
		"sha3_384": func() hash.Hash { return sha3.New384() }, "sha3_512": func() hash.Hash { return sha3.New512() },
		// Only a key can make these two fail.
		"blake2b": func() hash.Hash { h, _ := blake2b.New512(nil); return h },
		"blake2s": func() hash.Hash { h, _ := blake2s.New256(nil); return h },
	}
	newHash := hashes[strings.ToLower(name)]
	if newHash == nil {
		return c.failHint("use one of "+strings.Join(slices.Sorted(maps.Keys(hashes)), ", "), "unsupported hash type %s", name)
	}
	h := newHash()
	h.Write([]byte(c.bytes()))
	return value.Text(hex.EncodeToString(h.Sum(nil)))
}

func toUUID(c *call) value.Value {
	space, err := uuid.Parse(c.text(0, "361E6D51-FAEC-444A-9079-341386DA8E2E"))
	if err != nil {
		return c.fail("to_uuid needs a UUID for 'namespace'")
	}
	return value.Text(uuid.NewSHA1(space, []byte(c.bytes())).String())
}

// cryptScheme has the defaults of passlib, which Ansible uses.
type cryptScheme struct {
	ident            string
	saltSize, rounds int
	hash             func() hash.Hash
}

func passwordHash(c *call) value.Value {
	name := c.oneOf("hashtype", strings.TrimSuffix(c.text(0, "sha512"), "_crypt"), []string{"sha512", "sha256", "md5", "bcrypt", "blowfish"})
	scheme, isCrypt := map[string]cryptScheme{
		"sha512": {"6", 16, 656000, sha512.New}, "sha256": {"5", 16, 535000, sha256.New}, "md5": {"1", 8, 1000, nil},
	}[name]
	if !isCrypt {
		scheme = cryptScheme{ident: c.choice(4, "2b", "2a", "2y"), saltSize: 22, rounds: 12}
	}
	password, rounds := []byte(c.mustBeText(c.in)), c.integer(3, scheme.rounds)
	salt := c.text(1, rand.Text()[:max(0, min(c.integer(2, scheme.saltSize), scheme.saltSize))])
	switch {
	case len(salt) > scheme.saltSize || !isCrypt && len(salt) != scheme.saltSize || strings.Trim(salt, python.Alphanumerics+"./") != "":
		return c.fail("the salt for %s is up to %d letters, digits, dots and slashes (for bcrypt, exactly that many)", name, scheme.saltSize)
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
	return value.Text(fmt.Sprintf("$%s$%s$%s", scheme.ident, salt, crypt.KeySHACrypt(scheme.hash, password, []byte(salt), rounds)))
}
