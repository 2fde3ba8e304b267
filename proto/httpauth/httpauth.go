// Package httpauth reads the logins and ciphers that modules and lookups alike give to web servers.
package httpauth

import (
	"crypto/tls"
	"fmt"
	"slices"
	"strings"
)

// NetrcLogin finds a host's login in the text of a .netrc file.
func NetrcLogin(text, host string) (login, password string) {
	var words []string
	for line := range strings.Lines(text) {
		if !strings.HasPrefix(strings.TrimSpace(line), "#") {
			words = append(words, strings.Fields(line)...)
		}
	}
	for ours := false; len(words) > 1; words = words[1:] {
		keyword := words[0]
		if keyword == "machine" || keyword == "default" {
			if ours {
				break
			}
			ours = keyword == "default" || words[1] == host
		}
		if keyword == "default" {
			continue
		}
		words = words[1:]
		if ours && keyword == "login" {
			login = strings.Trim(words[0], `"`)
		} else if ours && keyword == "password" {
			password = strings.Trim(words[0], `"`)
		}
	}
	return login, password
}

// CipherSuites finds suites by their names in OpenSSL or at IANA. Colons may part several.
func CipherSuites(names []string) (ids []uint16, err error) {
	// What is left of a name is the same in OpenSSL's spelling and in IANA's.
	essence := strings.NewReplacer("TLS_RSA_", "", "TLS_", "", "WITH", "", "CBC", "", "POLY1305_SHA256", "POLY1305",
		"_", "", "-", "").Replace
	known := append(tls.CipherSuites(), tls.InsecureCipherSuites()...)
	for name := range strings.FieldsFuncSeq(strings.Join(names, ":"), func(r rune) bool { return r == ':' }) {
		at := slices.IndexFunc(known, func(suite *tls.CipherSuite) bool { return essence(suite.Name) == essence(name) })
		if at < 0 {
			return nil, fmt.Errorf(
				"ciphers: %q is not a supported suite; name single suites, such as ECDHE-RSA-AES128-GCM-SHA256", name)
		}
		ids = append(ids, known[at].ID)
	}
	return ids, nil
}
