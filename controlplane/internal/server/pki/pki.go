// Package pki is the server's certificate authority. Nodes and clients
// pin its key, so it renews its own certificate without any of them having to
// be reachable.
package pki

import (
	"cmp"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/musterfleet/muster/proto/enrolment"
)

const (
	day = 24 * time.Hour
	// clockSkew is how far behind the server a node's clock may be.
	clockSkew = time.Hour
)

// Lifetimes say how long certificates last. Zero means the default. Each is
// renewed after a third of its life.
type Lifetimes struct{ Authority, Server, Node time.Duration }

// Config is what an authority needs.
type Config struct {
	KeyPath, CertificatePath string
	// Names are the host names and addresses in the server's certificate.
	Names     []string
	Lifetimes Lifetimes
	Now       func() time.Time
}

// Authority issues certificates. It is safe for concurrent use.
type Authority struct {
	config  Config
	key     *ecdsa.PrivateKey
	current atomic.Pointer[issued]
}

type issued struct {
	// settings is made once, since each connection keeps those of its handshake.
	settings *tls.Config
	root     *x509.Certificate
	roots    *x509.CertPool
	// server is shown to all who connect, and replica to the servers that this one connects to.
	server, replica *tls.Certificate
}

// Open reads the authority's files, or makes them.
func Open(config Config) (*Authority, error) {
	lifetimes := &config.Lifetimes
	*lifetimes = Lifetimes{
		cmp.Or(lifetimes.Authority, 3650*day),
		cmp.Or(lifetimes.Server, 90*day),
		cmp.Or(lifetimes.Node, 90*day),
	}
	key, err := enrolment.ReadKey(config.KeyPath)
	if errors.Is(err, fs.ErrNotExist) {
		if _, err := os.Stat(config.CertificatePath); err == nil {
			return nil, fmt.Errorf("%s is missing, and no node would trust a new one; restore it from a backup",
				config.KeyPath)
		}
		key, err = enrolment.CreateKey(config.KeyPath)
	}
	if err != nil {
		return nil, err
	}
	root, err := enrolment.ReadCertificate(config.CertificatePath)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if root != nil && !key.PublicKey.Equal(root.PublicKey) {
		return nil, fmt.Errorf("%s is not the key of %s; restore both from one backup", config.KeyPath,
			config.CertificatePath)
	}
	a := &Authority{config: config, key: key}
	return a, a.issue(root)
}

// Renew replaces the authority's certificate and the server's, if they are due.
func (a *Authority) Renew() error {
	if current := a.current.Load(); a.Due(current.root) || a.Due(current.server.Leaf) {
		return a.issue(current.root)
	}
	return nil
}

// Due reports whether a certificate should be replaced.
func (a *Authority) Due(certificate *x509.Certificate) bool {
	now := a.config.Now()
	issuedAt := certificate.NotBefore.Add(clockSkew)
	return now.Before(certificate.NotBefore) || now.Sub(issuedAt) > certificate.NotAfter.Sub(issuedAt)/3
}

func (a *Authority) issue(root *x509.Certificate) (err error) {
	if root == nil || a.Due(root) {
		template := a.template("muster authority", a.config.Lifetimes.Authority)
		template.IsCA = true
		template.MaxPathLenZero = true
		template.KeyUsage = x509.KeyUsageCertSign
		root, err = a.sign(template, template, a.key.Public())
		if err != nil {
			return err
		}
		if err := enrolment.WriteCertificate(a.config.CertificatePath, root.Raw); err != nil {
			return err
		}
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	template := a.template("muster server", a.config.Lifetimes.Server, x509.ExtKeyUsageServerAuth)
	for _, name := range a.config.Names {
		if ip := net.ParseIP(name); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, name)
		}
	}
	leaf, err := a.sign(template, root, key.Public())
	if err != nil {
		return err
	}
	template = a.template("muster replica", a.config.Lifetimes.Server, x509.ExtKeyUsageClientAuth)
	template.Subject.OrganizationalUnit = []string{replicaUnit}
	replica, err := a.sign(template, root, key.Public())
	if err != nil {
		return err
	}
	roots := x509.NewCertPool()
	roots.AddCert(root)
	next := &issued{
		root:    root,
		roots:   roots,
		server:  &tls.Certificate{Certificate: [][]byte{leaf.Raw, root.Raw}, PrivateKey: key, Leaf: leaf},
		replica: &tls.Certificate{Certificate: [][]byte{replica.Raw}, PrivateKey: key, Leaf: replica},
	}
	next.settings = a.settingsFor(next)
	a.current.Store(next)
	return nil
}

func (a *Authority) template(name string, lifetime time.Duration, usage ...x509.ExtKeyUsage) *x509.Certificate {
	now := a.config.Now()
	return &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotBefore: now.Add(-clockSkew), NotAfter: now.Add(lifetime),
		BasicConstraintsValid: true, KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: usage,
	}
}

func (a *Authority) sign(template, parent *x509.Certificate, key crypto.PublicKey) (*x509.Certificate, error) {
	der, err := x509.CreateCertificate(rand.Reader, template, parent, key, a.key)
	if err != nil {
		return nil, err
	}
	return x509.ParseCertificate(der)
}

// IssueNode makes a certificate that can serve only as a client's.
func (a *Authority) IssueNode(name string, key crypto.PublicKey) (*x509.Certificate, error) {
	return a.sign(a.template(name, a.config.Lifetimes.Node, x509.ExtKeyUsageClientAuth), a.Certificate(), key)
}

// Certificate returns the authority's own.
func (a *Authority) Certificate() *x509.Certificate { return a.current.Load().root }

// Fingerprint is what tokens pin.
func (a *Authority) Fingerprint() enrolment.Fingerprint {
	return enrolment.FingerprintOf(a.Certificate().RawSubjectPublicKeyInfo)
}

// ServerTLS returns the settings for a handshake, which checks a client's certificate if it has one. They are shared.
func (a *Authority) ServerTLS() *tls.Config { return a.current.Load().settings }

func (a *Authority) settingsFor(current *issued) *tls.Config {
	return &tls.Config{
		NextProtos:             []string{"http/1.1", "h2"},
		MinVersion:             tls.VersionTLS13,
		Time:                   a.config.Now,
		SessionTicketsDisabled: true,
		Certificates: []tls.Certificate{
			*current.server,
		},
		ClientCAs:  current.roots,
		ClientAuth: tls.VerifyClientCertIfGiven,
	}
}

// replicaUnit marks a replica's certificate. A node has no say in that part of its own.
const replicaUnit = "replica"

// IsReplica reports whether a certificate that has been verified is a replica's.
func IsReplica(certificate *x509.Certificate) bool {
	return slices.Contains(certificate.Subject.OrganizationalUnit, replicaUnit)
}

// ReplicaTLS returns the settings with which this server connects to another of the same authority.
func (a *Authority) ReplicaTLS() *tls.Config {
	config := a.Fingerprint().ClientTLS(a.config.Now)
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		return a.current.Load().replica, nil
	}
	return config
}
