package sshkeys

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"encoding/pem"
	"math/big"
	"strconv"
	"strings"

	"github.com/musterfleet/muster/executor/modules/internal/conffile"
)

// key is a public key, or the public half of a private one.
type key struct {
	// kind, blob and comment are the three parts of its line.
	kind, blob, comment string
	// algorithm is spelled as the argument type is.
	algorithm   string
	bits        int
	fingerprint string
}

func (k key) String() string { return strings.TrimSpace(k.kind + " " + k.blob) }

// parseKey reads the text of a .pub file. It returns the zero key for anything else.
func parseKey(text string) key {
	line := strings.TrimSpace(conffile.Join(conffile.Lines(text)))
	var k key
	k.kind, line, _ = strings.Cut(line, " ")
	k.blob, k.comment, _ = strings.Cut(line, " ")
	data, err := base64.StdEncoding.DecodeString(k.blob)
	fields := wireFields(data)
	if err != nil || len(fields) < 2 || string(fields[0]) != k.kind {
		return key{}
	}
	digest := sha256.Sum256(data)
	k.fingerprint = "SHA256:" + base64.RawStdEncoding.EncodeToString(digest[:])
	curve, isECDSA := strings.CutPrefix(k.kind, "ecdsa-sha2-nistp")
	switch {
	case k.kind == "ssh-rsa": // The exponent comes before the modulus.
		k.algorithm = "rsa"
		k.bits = new(big.Int).SetBytes(fields[len(fields)-1]).BitLen()
	case k.kind == "ssh-dss":
		k.algorithm = "dsa"
		k.bits = new(big.Int).SetBytes(fields[1]).BitLen()
	case k.kind == "ssh-ed25519":
		k.algorithm = "ed25519"
		k.bits = 256
	case isECDSA:
		k.algorithm = "ecdsa"
		k.bits, _ = strconv.Atoi(curve) // A curve of no known size fits no task.
	default:
		k.algorithm = k.kind
	}
	return k
}

// wireFields splits strings that each follow their length, as RFC 4251 lays them out.
func wireFields(data []byte) (fields [][]byte) {
	const lengthSize = 4
	for len(data) > 0 {
		if len(data) < lengthSize || uint64(binary.BigEndian.Uint32(data)) > uint64(len(data)-lengthSize) {
			return nil
		}
		end := lengthSize + int(binary.BigEndian.Uint32(data))
		fields = append(fields, data[lengthSize:end])
		data = data[end:]
	}
	return fields
}

// formatOf names the format of a private key, as the argument private_key_format does.
func formatOf(private []byte) string {
	block, _ := pem.Decode(private)
	switch {
	case block == nil:
		return ""
	case block.Type == "OPENSSH PRIVATE KEY":
		return "ssh"
	case block.Type == "PRIVATE KEY" || block.Type == "ENCRYPTED PRIVATE KEY":
		return "pkcs8"
	}
	return "pkcs1"
}
