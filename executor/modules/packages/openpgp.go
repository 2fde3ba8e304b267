package packages

import (
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/musterfleet/muster/executor/modules/internal/conffile"
	"github.com/musterfleet/muster/executor/modules/internal/web"
	"github.com/musterfleet/muster/proto/module"
)

// pgpKey is a public key with its subkeys and signatures. Nothing is verified here: that is for apt and rpm.
type pgpKey struct {
	// fingerprints starts with the primary key's.
	fingerprints []string
	packets      []byte
}

func (k pgpKey) has(id string) bool {
	return slices.ContainsFunc(k.fingerprints,
		func(fingerprint string) bool { return strings.HasSuffix(fingerprint, id) })
}

// expiredAt reports whether the primary key's newest signature on itself gives it a life that has ended.
func (k pgpKey) expiredAt(now time.Time) bool {
	const signatureTag, subkeyTag = 2, 14
	_, primary, rest, _ := nextPacket(k.packets) // parseKeys has checked the framing.
	if len(primary) < 5 {
		return false
	}
	var newest selfSignature
	for len(rest) > 0 {
		var tag byte
		var body []byte
		tag, body, rest, _ = nextPacket(rest)
		if tag == subkeyTag {
			break
		}
		if tag != signatureTag {
			continue
		}
		if s := parseSelfSignature(body); s.issuer == longID(k.fingerprints[0]) && s.made >= newest.made {
			newest = s
		}
	}
	created := int64(binary.BigEndian.Uint32(primary[1:]))
	return newest.life != 0 && now.Unix() >= created+int64(newest.life)
}

// selfSignature has its times in seconds.
type selfSignature struct {
	issuer     string
	made, life uint32
}

// parseSelfSignature reads a certification of version 4. Any other has no issuer.
func parseSelfSignature(body []byte) (s selfSignature) {
	const madeType, lifeType, issuerType, fingerprintType = 2, 9, 16, 33
	if len(body) < 4 || body[0] != 4 || body[1] != 0x1f && (body[1] < 0x10 || body[1] > 0x13) {
		return s
	}
	body = body[4:]
	for range 2 { // The signed subpackets, and the others.
		if len(body) < 2 || len(body) < 2+int(binary.BigEndian.Uint16(body)) {
			return s
		}
		end := 2 + int(binary.BigEndian.Uint16(body))
		for area := body[2:end]; len(area) > 0; {
			// A subpacket gives its length as a packet does, but has its type after that.
			_, sub, rest, err := nextPacket(append([]byte{0xc0}, area...))
			if err != nil || len(sub) == 0 {
				return s
			}
			switch kind, data := sub[0]&0x7f, sub[1:]; {
			case kind == madeType && len(data) == 4:
				s.made = binary.BigEndian.Uint32(data)
			case kind == lifeType && len(data) == 4:
				s.life = binary.BigEndian.Uint32(data)
			case kind == issuerType || kind == fingerprintType:
				s.issuer = longID(fmt.Sprintf("%X", data))
			}
			area = rest
		}
		body = body[end:]
	}
	return s
}

func holdsKey(keys []pgpKey, id string) bool {
	return slices.ContainsFunc(keys, func(k pgpKey) bool { return k.has(id) })
}

var (
	keyIDForm    = regexp.MustCompile(`^(?:[0-9A-F]{8}|[0-9A-F]{16,64})$`)
	armoredBlock = regexp.MustCompile(`(?s)-----BEGIN PGP PUBLIC KEY BLOCK-----(.*?)-----END`)
	errNotAKey   = errors.New("not an OpenPGP public key")
)

func parseKeyID(text string) (id string, valid bool) {
	id = strings.TrimPrefix(strings.ToUpper(strings.ReplaceAll(text, " ", "")), "0X")
	return id, keyIDForm.MatchString(id)
}

func longID(fingerprint string) string { return fingerprint[max(0, len(fingerprint)-16):] }

func dearmor(data []byte) (packets []byte, err error) {
	blocks := armoredBlock.FindAllSubmatch(data, -1)
	if blocks == nil {
		return data, nil
	}
	for _, block := range blocks {
		var encoded strings.Builder
		for _, line := range conffile.Lines(string(block[1])) {
			line = strings.TrimSpace(line)
			if isChecksum := len(line) == 5 && line[0] == '='; !isChecksum && !strings.Contains(line, ":") {
				encoded.WriteString(line)
			}
		}
		packets, err = base64.StdEncoding.AppendDecode(packets, []byte(encoded.String()))
		if err != nil {
			return nil, errNotAKey
		}
	}
	return packets, nil
}

// nextPacket reads the framing of RFC 9580.
func nextPacket(data []byte) (tag byte, body, rest []byte, err error) {
	var head [6]byte
	copy(head[:], data)
	var start, size uint64
	tag = head[0] & 0x3f
	switch {
	case head[0]&0xc0 == 0x80 && head[0]&3 != 3:
		width := uint64(1) << (head[0] & 3)
		tag >>= 2
		start = 1 + width
		size = uint64(binary.BigEndian.Uint32(head[1:])) >> (32 - 8*width)
	case head[0] < 0xc0:
		return 0, nil, nil, errNotAKey
	case head[1] < 192:
		start = 2
		size = uint64(head[1])
	case head[1] < 224:
		start = 3
		size = uint64(head[1]-192)<<8 + uint64(head[2]) + 192
	case head[1] == 255:
		start = 6
		size = uint64(binary.BigEndian.Uint32(head[2:]))
	}
	if start == 0 || start+size > uint64(len(data)) {
		return 0, nil, nil, errNotAKey
	}
	return tag, data[start : start+size], data[start+size:], nil
}

func parseKeys(data []byte) (keys []pgpKey, err error) {
	const primaryTag, subkeyTag = 6, 14
	data, err = dearmor(data)
	if err != nil {
		return nil, err
	}
	for len(data) > 0 {
		tag, body, rest, err := nextPacket(data)
		if tag == primaryTag {
			keys = append(keys, pgpKey{})
		}
		if err != nil || keys == nil {
			return nil, errNotAKey
		}
		key := &keys[len(keys)-1]
		if tag == primaryTag || tag == subkeyTag {
			fingerprint := fmt.Sprintf("%X",
				sha1.Sum(append(binary.BigEndian.AppendUint16([]byte{0x99}, uint16(len(body))), body...)))
			if len(body) > 0 && body[0] == 6 {
				fingerprint = fmt.Sprintf("%X",
					sha256.Sum256(append(binary.BigEndian.AppendUint32([]byte{0x9b}, uint32(len(body))), body...)))
			}
			key.fingerprints = append(key.fingerprints, fingerprint)
		}
		key.packets = append(key.packets, data[:len(data)-len(rest)]...)
		data = rest
	}
	return keys, nil
}

func joinKeys(keys []pgpKey) (packets []byte) {
	for _, key := range keys {
		packets = append(packets, key.packets...)
	}
	return packets
}

func armor(keys []pgpKey) string {
	lines := []string{"-----BEGIN PGP PUBLIC KEY BLOCK-----", ""}
	packets := joinKeys(keys)
	for line := range slices.Chunk([]byte(base64.StdEncoding.EncodeToString(packets)), 64) {
		lines = append(lines, string(line))
	}
	sum := uint32(0xb704ce) // CRC-24, on which older readers insist.
	for _, b := range packets {
		sum ^= uint32(b) << 16
		for range 8 {
			sum <<= 1
			if sum&0x1000000 != 0 {
				sum ^= 0x1864cfb
			}
		}
	}
	checksum := "=" + base64.StdEncoding.EncodeToString(binary.BigEndian.AppendUint32(nil, sum)[1:])
	return conffile.Join(append(lines, checksum, "-----END PGP PUBLIC KEY BLOCK-----"))
}

// loadKeys reads a URL or a path that holds at least one key.
func loadKeys(ctx context.Context, node *module.Node, source string, validateCerts bool) (keys []pgpKey, err error) {
	var data []byte
	if strings.Contains(source, "://") {
		data, err = web.NewRequest(source, validateCerts).Read(ctx, node)
	} else {
		data, err = os.ReadFile(source)
		if errors.Is(err, os.ErrNotExist) {
			err = &module.Missing{Err: err, Path: source, What: "file " + source, Then: "import the key in " + source}
		}
	}
	if err != nil {
		return nil, err
	}
	keys, _ = parseKeys(data)
	if keys == nil {
		return nil, fmt.Errorf("%s is %w", web.Redact(source), errNotAKey)
	}
	return keys, nil
}
