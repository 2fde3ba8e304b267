package enrolment

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
)

// WritePrivate replaces a file with one of mode 0600. A crash leaves the old file or the new.
func WritePrivate(path string, data []byte) error {
	private := renameio.WithStaticPermissions(0o600)
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), private)
	if err != nil {
		return err
	}
	defer file.Cleanup()
	if _, err := file.Write(data); err != nil {
		return err
	}
	if err := file.CloseAtomicallyReplace(); err != nil {
		return err
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// CreateKey makes a P-256 key, and writes it as PKCS #8 in PEM.
func CreateKey(path string) (*ecdsa.PrivateKey, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	der, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, err
	}
	return key, WritePrivate(path, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}))
}

// ReadKey reads what [CreateKey] wrote.
func ReadKey(path string) (*ecdsa.PrivateKey, error) {
	return readPEM(path, "private key", func(der []byte) (*ecdsa.PrivateKey, error) {
		parsed, err := x509.ParsePKCS8PrivateKey(der)
		if key, ok := parsed.(*ecdsa.PrivateKey); ok {
			return key, nil
		}
		return nil, errors.Join(err, errors.ErrUnsupported)
	})
}

// WriteCertificate writes a DER certificate as PEM.
func WriteCertificate(path string, der []byte) error {
	return WritePrivate(path, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
}

// ReadCertificate reads what [WriteCertificate] wrote.
func ReadCertificate(path string) (*x509.Certificate, error) {
	return readPEM(path, "certificate", x509.ParseCertificate)
}

func readPEM[T any](path, what string, parse func([]byte) (*T, error)) (*T, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if block, _ := pem.Decode(text); block != nil {
		if parsed, err := parse(block.Bytes); err == nil {
			return parsed, nil
		}
	}
	return nil, fmt.Errorf("%s does not hold the %s that muster wrote; restore it from a backup", path, what)
}
