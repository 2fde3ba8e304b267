package agent

import (
	"context"
	"crypto/ecdsa"
	"crypto/rand"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/musterfleet/muster/proto/enrolment"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
)

const joinPatience = time.Minute

// Join enrols the node under a name, with a key that is made here and never
// leaves. It is safe to repeat, and mends a certificate that has expired.
func (a Agent) Join(ctx context.Context, name, token string) error {
	authority, err := enrolment.JoinToken.Authority(token)
	if err != nil {
		return err
	}
	if len(a.Servers) == 0 {
		return errors.New("there is no server to join; give --server HOST:PORT")
	}
	if err := errors.Join(os.MkdirAll(a.Dir, 0o700), os.Chmod(a.Dir, 0o700)); err != nil {
		return err
	}
	// The key is kept before it is used, so that a reply that is lost can be asked for again.
	keyPath := filepath.Join(a.Dir, keyFile)
	key, err := enrolment.ReadKey(keyPath)
	if errors.Is(err, fs.ErrNotExist) {
		key, err = enrolment.CreateKey(keyPath)
	}
	if err != nil {
		return err
	}
	ask := func(key *ecdsa.PrivateKey) (certificate []byte, err error) {
		for _, address := range a.Servers {
			certificate, err = a.askToJoin(ctx, address, authority, token, name, key)
			if status.Code(err) != codes.Unavailable {
				break
			}
		}
		return certificate, err
	}
	certificate, err := ask(key)
	if status.Code(err) == codes.FailedPrecondition { // The key has been revoked.
		key, err = enrolment.CreateKey(keyPath)
		if err == nil {
			certificate, err = ask(key)
		}
	}
	if err != nil {
		return fmt.Errorf("%s did not join: %s", name, status.Convert(err).Message())
	}
	if err := enrolment.WriteCertificate(filepath.Join(a.Dir, certificateFile), certificate); err != nil {
		return err
	}
	return joinRecord{a.Servers, authority}.write(a.Dir)
}

func (a Agent) askToJoin(
	ctx context.Context, address string, authority enrolment.Fingerprint, token, name string, key *ecdsa.PrivateKey,
) ([]byte, error) {
	request, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{}, key)
	if err != nil {
		return nil, err
	}
	channel, err := enrolment.DialServer(address, authority.ClientTLS(a.now), a.dialer(),
		grpc.WithPerRPCCredentials(enrolment.Bearer(token)))
	if err != nil {
		return nil, err
	}
	defer channel.Close()
	ctx, cancel := context.WithTimeout(ctx, joinPatience)
	defer cancel()
	response, err := executorv1.NewAgentServiceClient(channel).
		Join(ctx, &executorv1.JoinRequest{Name: name, CertificateRequest: request})
	return response.GetCertificate(), enrolment.Explain(address, err)
}
