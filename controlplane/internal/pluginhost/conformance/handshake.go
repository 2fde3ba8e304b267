package conformance

import (
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/musterfleet/muster/proto/action"
)

// readHandshake admits only a socket in socketDir, so that the check never calls anybody else.
func readHandshake(fields []string, socketDir string) (socket string, certificate *x509.Certificate, err error) {
	const wanted = 6
	switch {
	case fields[0] != "1":
		return "", nil, fmt.Errorf("its first field is %s, and must be 1", fields[0])
	case fields[1] != strconv.Itoa(action.ProtocolVersion):
		return "", nil, fmt.Errorf("it speaks version %s of the protocol, and this muster speaks version %d",
			fields[1], action.ProtocolVersion)
	case fields[2] != "unix":
		return "", nil, fmt.Errorf("it listens on %q, and not on a unix socket", shorten(fields[2]))
	case len(fields) < wanted:
		return "", nil, fmt.Errorf("its line has %d fields, and needs %d", len(fields), wanted)
	case fields[4] != "grpc":
		return "", nil, fmt.Errorf("its fifth field is %q, and must be grpc", shorten(fields[4]))
	}
	certificate, err = readCertificate(fields[5])
	if err != nil {
		return "", nil, err
	}
	socket, err = filepath.EvalSymlinks(fields[3])
	if err != nil {
		return "", nil, fmt.Errorf("its socket %q is not there yet", shorten(fields[3]))
	}
	socketDir, err = filepath.EvalSymlinks(socketDir)
	if err != nil || !strings.HasPrefix(socket, socketDir+"/") {
		return "", nil, fmt.Errorf("its socket %q is not in $PLUGIN_UNIX_SOCKET_DIR", shorten(fields[3]))
	}
	return fields[3], certificate, nil
}

func readCertificate(field string) (*x509.Certificate, error) {
	der, err := base64.RawStdEncoding.DecodeString(field)
	if err != nil {
		return nil, errors.New("its certificate is not in standard base64 without the padding of =")
	}
	certificate, err := x509.ParseCertificate(der)
	if err != nil {
		return nil, fmt.Errorf("its certificate is not DER: %w", err)
	}
	if certificate.VerifyHostname("localhost") != nil {
		return nil, errors.New("its certificate lacks localhost as a subject alternative name")
	}
	return certificate, nil
}
