// Package secretstore reads secrets from HashiCorp Vault and OpenBao.
package secretstore

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/vault/api"

	"github.com/musterfleet/muster/proto/value"
)

// Store serves one run or one launch: it logs in once, and asks for each secret once.
// It is safe for concurrent use.
type Store struct {
	config   Config
	register func(secret string)
	client   *api.Client

	// mu makes reads take turns, so that the hosts that want one secret wait for one request.
	mu      sync.Mutex
	answers map[string]answer
	// renewAt is when a token that a login gave is to be replaced. It is zero for one that lasts.
	renewAt time.Time
	// outage is why the store serves nothing, which spares each later read its own wait.
	outage error
}

type answer struct {
	fields *value.Map
	err    error
}

// Open asks nothing of the store yet. Register is given the secrets of the login, and each token that it yields.
func Open(config Config, register func(secret string)) (*Store, error) {
	for _, secret := range []string{config.Token, config.SecretID, config.JWT} {
		register(secret)
	}
	if err := config.check(); err != nil {
		return nil, err
	}
	config.Timeout = cmp.Or(config.Timeout, DefaultTimeout)
	transport := http.DefaultTransport.(*http.Transport).Clone()
	if config.Authorities != "" {
		transport.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool()}
		if !transport.TLSClientConfig.RootCAs.AppendCertsFromPEM([]byte(config.Authorities)) {
			return nil, errors.New("the authorities of the secret store are not certificates in PEM")
		}
	}
	// The library follows a standby's redirect itself, and never from https to http.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	web := &http.Client{Transport: transport, CheckRedirect: stay}
	client, err := api.NewClient(&api.Config{Address: config.Address, HttpClient: web})
	if err != nil {
		return nil, fmt.Errorf("the secret store: %w", err)
	}
	client.ClearToken()
	client.ClearNamespace()
	if config.Namespace != "" {
		client.SetNamespace(config.Namespace)
	}
	return &Store{config: config, register: register, client: client, answers: map[string]answer{}}, nil
}

// Close ends the connections to the store.
func (s *Store) Close() { s.client.CloneConfig().HttpClient.CloseIdleConnections() }

// Read returns a field of a secret, or without a field the map of all. The caller registers it.
func (s *Store) Read(ctx context.Context, ref Reference) (value.Value, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	got, asked := s.answers[ref.Path]
	if !asked {
		got.fields, got.err = s.ask(ctx, ref.Path)
		if ctx.Err() != nil { // One task gave up, which says nothing about the store.
			return nil, ctx.Err()
		}
		s.answers[ref.Path] = got
	}
	if got.err != nil {
		return nil, got.err
	}
	if ref.Field == "" {
		return got.fields, nil
	}
	field, found := got.fields.Get(ref.Field)
	if !found {
		return nil, s.errorf("has no field %q in %s, only %s", ref.Field, ref.Path,
			strings.Join(got.fields.Names(), ", "))
	}
	return field, nil
}

func (s *Store) ask(ctx context.Context, path string) (*value.Map, error) {
	if s.outage != nil {
		return nil, s.outage
	}
	timed, cancel := context.WithTimeout(ctx, s.config.Timeout)
	defer cancel()
	if err := s.logIn(timed); err != nil {
		err = s.explain(err, "the login")
		if ctx.Err() == nil {
			s.outage = err
		}
		return nil, err
	}
	fields, err := s.readKV(timed, path)
	if err == nil {
		return fields, nil
	}
	explained := s.explain(err, "to read "+path)
	if ctx.Err() == nil && errors.Is(err, context.DeadlineExceeded) {
		s.outage = explained
	}
	return nil, explained
}

func (s *Store) logIn(ctx context.Context) error {
	if s.client.Token() != "" && (s.renewAt.IsZero() || time.Now().Before(s.renewAt)) {
		return nil
	}
	var method string
	var proof map[string]any
	switch c := s.config; {
	case c.RoleID != "":
		method = "approle"
		proof = map[string]any{"role_id": c.RoleID, "secret_id": c.SecretID}
	case c.JWT != "":
		method = "jwt"
		proof = map[string]any{"role": c.Role, "jwt": c.JWT}
	default:
		s.client.SetToken(c.Token)
		return nil
	}
	s.client.ClearToken()
	path := "auth/" + cmp.Or(strings.Trim(s.config.LoginPath, "/"), method) + "/login"
	reply, err := s.client.Logical().WriteWithContext(ctx, path, proof)
	if err != nil {
		return err
	}
	if reply == nil || reply.Auth == nil {
		return errors.New("the login gave no token")
	}
	s.register(reply.Auth.ClientToken)
	s.client.SetToken(reply.Auth.ClientToken)
	if lease := time.Duration(reply.Auth.LeaseDuration) * time.Second; lease > 0 {
		s.renewAt = time.Now().Add(lease * 9 / 10)
	}
	return nil
}

var errMissing = errors.New("no such secret")

// readKV asks which version of KV is mounted at path, as `vault kv get` does, and reads the secret.
func (s *Store) readKV(ctx context.Context, path string) (*value.Map, error) {
	mount, err := s.client.Logical().ReadWithContext(ctx, "sys/internal/ui/mounts/"+path)
	if err != nil {
		return nil, err
	}
	versioned := false
	if mount != nil {
		options, _ := mount.Data["options"].(map[string]any)
		prefix, _ := mount.Data["path"].(string)
		versioned = options["version"] == "2"
		if versioned {
			path = prefix + "data/" + strings.TrimPrefix(path, prefix)
		}
	}
	secret, err := s.client.Logical().ReadWithContext(ctx, path)
	if err != nil {
		return nil, err
	}
	if secret == nil {
		return nil, errMissing
	}
	data := secret.Data
	if versioned {
		data, _ = data["data"].(map[string]any)
	}
	if data == nil {
		return nil, errMissing
	}
	encoded, err := json.Marshal(data)
	if err != nil {
		return nil, err
	}
	parsed, err := value.ParseJSON(encoded)
	fields, _ := parsed.(*value.Map)
	return fields, err
}

// explain says why the store did not grant what was wanted.
func (s *Store) explain(err error, wanted string) error {
	refusal, answered := errors.AsType[*api.ResponseError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	path := strings.TrimPrefix(wanted, "to read ")
	switch {
	case errors.Is(err, errMissing):
		return s.errorf("has no secret at %s%s", path, dataHint(path))
	case errors.Is(err, context.DeadlineExceeded):
		return s.errorf("did not answer within %s", s.config.Timeout)
	case untrusted:
		return s.errorf("has a certificate that is not trusted; give muster the certificate of its authority")
	case !answered:
		return s.errorf("cannot be reached: %v", cmp.Or(errors.Unwrap(err), err))
	}
	reason := strings.Join(strings.Fields(strings.Join(refusal.Errors, "; ")), " ")
	if strings.Contains(reason, "is sealed") {
		return s.errorf("is sealed; unseal it, and try again")
	}
	return s.errorf("refuses %s: %.200s (status %d)%s", wanted, reason, refusal.StatusCode, dataHint(path))
}

// dataHint is for a path that is written as the HTTP API of KV 2 has it.
func dataHint(path string) string {
	mount, rest, found := strings.Cut(path, "/data/")
	if !found {
		return ""
	}
	return "; leave out data/, as for `vault kv get`: " + mount + "/" + rest
}

func (s *Store) errorf(format string, args ...any) error {
	return fmt.Errorf("the secret store at %s %s", s.config.Address, fmt.Sprintf(format, args...))
}
