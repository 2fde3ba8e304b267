package agent

import (
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/musterfleet/muster/proto/enrolment"
)

// The files of an identity directory. Every later release must read them.
const (
	keyFile         = "node.key"
	certificateFile = "node.crt"
	// serverFile is written last, so a directory that has it is whole.
	serverFile = "server.json"
)

// joinRecord is the content of serverFile.
type joinRecord struct {
	Addresses []string              `json:"addresses"`
	Authority enrolment.Fingerprint `json:"authority"`
}

type identity struct {
	joinRecord
	certificate tls.Certificate
}

func (i identity) name() string { return i.certificate.Leaf.Subject.CommonName }

func readIdentity(dir string) (identity, error) {
	var i identity
	path := filepath.Join(dir, serverFile)
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return i, fmt.Errorf("%s holds no identity; enrol this node with `muster-executor join`", dir)
	} else if err != nil {
		return i, err
	}
	if json.Unmarshal(text, &i.joinRecord) != nil || len(i.Addresses) == 0 || i.Authority == "" {
		return i, fmt.Errorf("%s must be JSON with addresses and an authority; join again to rewrite it", path)
	}
	i.certificate, err = tls.LoadX509KeyPair(filepath.Join(dir, certificateFile), filepath.Join(dir, keyFile))
	if err != nil {
		return i, fmt.Errorf("the identity in %s is damaged (%w); join again", dir, err)
	}
	return i, nil
}

func (e joinRecord) write(dir string) error {
	text, err := json.MarshalIndent(e, "", "  ")
	if err != nil {
		return err
	}
	return enrolment.WritePrivate(filepath.Join(dir, serverFile), append(text, '\n'))
}
