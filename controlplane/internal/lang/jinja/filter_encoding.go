package jinja

import (
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha3"
	"crypto/sha512"
	"encoding/base64"
	"encoding/hex"
	"hash"
	"maps"
	"slices"
	"strings"

	"github.com/google/uuid"
	"golang.org/x/crypto/blake2b"
	"golang.org/x/crypto/blake2s"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"

	"github.com/musterfleet/muster/controlplane/internal/lang/jinja/python"
	"github.com/musterfleet/muster/proto/value"
)

func encodingFilters() []spec {
	return []spec{
		{"b64encode", "encoding? urlsafe?", deep, func(c *call) value.Value {
			return value.Text(c.alphabet().EncodeToString([]byte(c.encode(c.bytes(), c.text(0, "utf-8")))))
		}, "Encodes text as base64."},
		{"b64decode", "encoding? urlsafe?", deep, base64Decode, "Decodes base64."},
		{
			"hash",
			"hashtype?",
			deep,
			func(c *call) value.Value { return c.digest(c.text(0, "sha1")) },
			"Gives a digest in hexadecimal.",
		},
		{"sha1 checksum", "", deep, func(c *call) value.Value { return c.digest("sha1") }, "Gives the SHA-1 digest."},
		{"md5", "", deep, func(c *call) value.Value { return c.digest("md5") }, "Gives the MD5 digest."},
		{"to_uuid", "namespace?", deep, toUUID, "Derives a UUID from text."},
		{
			"password_hash",
			"hashtype? salt? salt_size? rounds? ident?",
			deep,
			passwordHash,
			"Hashes a password for /etc/shadow.",
		},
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
		"md5":        md5.New,
		"sha1":       sha1.New,
		"sha224":     sha256.New224,
		"sha256":     sha256.New,
		"sha384":     sha512.New384,
		"sha512":     sha512.New,
		"sha512_224": sha512.New512_224,
		"sha512_256": sha512.New512_256,
		"sha3_224":   func() hash.Hash { return sha3.New224() },
		"sha3_256":   func() hash.Hash { return sha3.New256() },
		"sha3_384":   func() hash.Hash { return sha3.New384() },
		"sha3_512":   func() hash.Hash { return sha3.New512() },
		// Only a key can make these two fail.
		"blake2b": func() hash.Hash { h, _ := blake2b.New512(nil); return h },
		"blake2s": func() hash.Hash { h, _ := blake2s.New256(nil); return h },
	}
	newHash := hashes[strings.ToLower(name)]
	if newHash == nil {
		return c.failHint("use one of "+strings.Join(slices.Sorted(maps.Keys(hashes)), ", "),
			"unsupported hash type %s", name)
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
