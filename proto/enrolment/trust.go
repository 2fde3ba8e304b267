// Package enrolment holds what a server, its nodes and its clients need to trust each other: tokens, keys and dialling.
package enrolment

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"
)

// Fingerprint is the SHA-256 of a public key, in hexadecimal. It outlasts the
// certificates that are issued for the key.
type Fingerprint string

// FingerprintOf takes a DER SubjectPublicKeyInfo.
func FingerprintOf(publicKey []byte) Fingerprint {
	sum := sha256.Sum256(publicKey)
	return Fingerprint(hex.EncodeToString(sum[:]))
}

// ClientTLS trusts the server whose certificate this authority has issued. An
// authority issues server certificates to its own server alone, so the name by
// which that is reached does not matter.
func (f Fingerprint) ClientTLS(now func() time.Time) *tls.Config {
	return &tls.Config{
		MinVersion:         tls.VersionTLS13,
		InsecureSkipVerify: true, // VerifyConnection takes its place.
		VerifyConnection: func(state tls.ConnectionState) error {
			chain := state.PeerCertificates
			if len(chain) != 2 || FingerprintOf(chain[1].RawSubjectPublicKeyInfo) != f {
				return errors.New("the server's authority is not the one that the token names; check the address")
			}
			roots := x509.NewCertPool()
			roots.AddCert(chain[1])
			_, err := chain[0].Verify(x509.VerifyOptions{
				Roots:       roots,
				CurrentTime: now(),
				KeyUsages:   []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
			})
			return err
		},
	}
}

// TokenKind is the first part of a token. The authority's fingerprint and a
// secret follow, so that a holder knows the server before it gives the secret away.
type TokenKind string

// The kinds of token.
const (
	APIToken  TokenKind = "muster-api"
	JoinToken TokenKind = "muster-join"
)

// New makes a token for the server of an authority.
func (k TokenKind) New(authority Fingerprint) string {
	return string(k) + "." + string(authority) + "." + rand.Text()
}

// Authority returns the fingerprint that a token of this kind pins.
func (k TokenKind) Authority(token string) (Fingerprint, error) {
	parts := strings.Split(token, ".")
	unprintable := func(r rune) bool { return r <= ' ' || r > '~' }
	if len(parts) != 3 || parts[0] != string(k) || len(parts[1]) != 2*sha256.Size || parts[2] == "" ||
		strings.ContainsFunc(token, unprintable) {
		return "", fmt.Errorf(
			"the token is not of the form %s.FINGERPRINT.SECRET; check that it is of that kind, and was copied whole",
			k)
	}
	return Fingerprint(parts[1]), nil
}

// ForgetTokens takes muster's tokens out of this process's environment, under
// whatever name they stand there, so that no task inherits one and no fact holds one.
func ForgetTokens() {
	for _, pair := range os.Environ() {
		name, text, _ := strings.Cut(pair, "=")
		if name == "MUSTER_TOKEN" || name == "MUSTER_JOIN_TOKEN" || APIToken.standsIn(text) ||
			JoinToken.standsIn(text) {
			_ = os.Unsetenv(name) // It fails only for a name that cannot be set.
		}
	}
}

// standsIn tells a token from a host name such as muster-api.example.com by its fingerprint.
func (k TokenKind) standsIn(text string) bool {
	_, rest, _ := strings.Cut(text, string(k)+".")
	return strings.IndexByte(rest, '.') == 2*sha256.Size
}

// TeamHeader is the metadata in which a call names the team that it acts in.
const TeamHeader = "muster-team"

// Bearer is a token as the credential of gRPC calls.
type Bearer string

// GetRequestMetadata implements gRPC's PerRPCCredentials.
func (b Bearer) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return map[string]string{"authorization": "Bearer " + string(b)}, nil
}

// RequireTransportSecurity implements gRPC's PerRPCCredentials.
func (Bearer) RequireTransportSecurity() bool { return true }

// ReadToken returns the token in a file, or on stdin if path is "-".
func ReadToken(path string, stdin io.Reader) (string, error) {
	const limit = 4 << 10
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return "", err
		}
		defer file.Close()
		stdin = file
	}
	text, err := io.ReadAll(io.LimitReader(stdin, limit))
	return strings.TrimSpace(strings.TrimPrefix(string(text), "\ufeff")), err
}
