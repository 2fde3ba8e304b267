package sshkeys

import (
	"encoding/base64"
	"encoding/binary"
	"testing"
)

func keyLine(fields ...string) string {
	var data []byte
	for _, field := range fields {
		data = append(binary.BigEndian.AppendUint32(data, uint32(len(field))), field...)
	}
	return fields[0] + " " + base64.StdEncoding.EncodeToString(data)
}

func TestAPublicKeyIsReadHoweverItWasSaved(t *testing.T) {
	line := keyLine("ssh-rsa", "\x01\x00\x01", "\x00\x80\x00") + " two words"
	for _, text := range []string{line, line + "\n", "\ufeff" + line + "\r\n\r\n"} {
		if k := parseKey(text); k.algorithm != "rsa" || k.bits != 16 || k.comment != "two words" {
			t.Errorf("%q is %+v", text, k)
		}
	}
	for _, text := range []string{"", "ssh-rsa", "ssh-rsa AAAA", "ssh-dss" + line[len("ssh-rsa"):]} {
		if k := parseKey(text); k != (key{}) {
			t.Errorf("%q is %+v, want no key", text, k)
		}
	}
}

func FuzzParseKey(f *testing.F) {
	f.Add(keyLine("ecdsa-sha2-nistp384", "nistp384", "point") + " c")
	f.Fuzz(func(t *testing.T, text string) {
		k := parseKey(text)
		if again := parseKey(k.String()); again.fingerprint != k.fingerprint {
			t.Errorf("%+v came back as %+v", k, again)
		}
	})
}
