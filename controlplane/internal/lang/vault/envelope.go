package vault

import (
	"bytes"
	"crypto/aes"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
)

const (
	magic         = "$ANSIBLE_VAULT;"
	cipherName    = "AES256"
	lineWidth     = 80
	byteOrderMark = "\uFEFF"
)

// envelope is a vault taken apart. Its body is the hex of three lines of hex.
type envelope struct {
	label                 string
	salt, mac, ciphertext []byte
}

// IsEncrypted reports whether data starts as a vault does.
func IsEncrypted(data []byte) bool { return bytes.HasPrefix(skipLead(data), []byte(magic)) }

func skipLead(data []byte) []byte {
	return bytes.TrimLeft(bytes.TrimPrefix(data, []byte(byteOrderMark)), " \t\r\n")
}

func (e envelope) format() []byte {
	out := []byte(magic + "1.1;" + cipherName + "\n")
	if e.label != "" {
		out = []byte(magic + "1.2;" + cipherName + ";" + e.label + "\n")
	}
	body := hex.AppendEncode(nil, fmt.Appendf(nil, "%x\n%x\n%x", e.salt, e.mac, e.ciphertext))
	for line := range slices.Chunk(body, lineWidth) {
		out = append(append(out, line...), '\n')
	}
	return out
}

func damaged(how string) error {
	return fmt.Errorf("cannot decrypt: the vault is damaged, as %s; restore it from version control or a backup", how)
}

func parseEnvelope(data []byte) (envelope, error) {
	if !IsEncrypted(data) {
		return envelope{}, fmt.Errorf("cannot decrypt: this is not a vault, which starts with %s", magic)
	}
	data = bytes.ReplaceAll(data, []byte("\r"), []byte("\n")) // Lines may end in CR alone.
	header, body, _ := bytes.Cut(skipLead(data), []byte("\n"))
	fields := strings.Split(strings.TrimSpace(string(header)), ";")
	switch {
	case len(bytes.TrimSpace(body)) == 0:
		return envelope{}, fmt.Errorf(
			"cannot decrypt: the vault is damaged, as it has only one line; in YAML, write it after %q", "!vault |")
	case len(fields) < 3:
		return envelope{}, damaged("its first line is incomplete")
	case fields[1] != "1.1" && fields[1] != "1.2" || strings.TrimSpace(fields[2]) != cipherName:
		return envelope{}, fmt.Errorf(
			"cannot decrypt: the vault has format %.10q with cipher %.10q; only 1.1 and 1.2 with %s are supported, so encrypt it anew",
			fields[1], fields[2], cipherName)
	}

	inner, err := hex.AppendDecode(nil, bytes.Join(bytes.Fields(body), nil))
	if err != nil {
		return envelope{}, damaged("its body is not whole hexadecimal")
	}
	parts := bytes.SplitN(inner, []byte("\n"), 3)
	for i := 0; i < len(parts) && err == nil; i++ {
		parts[i], err = hex.AppendDecode(nil, parts[i])
	}
	if err != nil || len(parts) != 3 || len(parts[1]) != sha256.Size || len(parts[2]) == 0 ||
		len(parts[2])%aes.BlockSize != 0 {
		return envelope{}, damaged("part of its body is missing or altered")
	}
	e := envelope{salt: parts[0], mac: parts[1], ciphertext: parts[2]}
	if len(fields) > 3 {
		e.label = strings.TrimSpace(fields[3])
	}
	return e, nil
}
