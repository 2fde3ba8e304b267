package gate

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestTheClientTakesPrometheusConfiguration(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer letmein" || r.Header.Get("X-Scope-OrgID") != "shop" {
			http.Error(w, "who are you?", http.StatusUnauthorized)
			return
		}
		new(standIn).ServeHTTP(w, r)
	}))
	server.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert}
	server.StartTLS()
	defer server.Close()
	key, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	for name, content := range map[string][]byte{
		"both.crt":   pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
		"client.key": pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}),
		"token":      []byte("letmein\n"),
		"wrong.yml":  []byte("bearer: x\n"),
		"http.yml": []byte(`
authorization: {credentials_file: token}
tls_config: {ca_file: both.crt, cert_file: both.crt, key_file: client.key}
http_headers: {X-Scope-OrgID: {values: [shop]}}`),
	} {
		if err := os.WriteFile(filepath.Join(dir, name), content, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	sampler, err := NewSampler(server.URL, filepath.Join(dir, "http.yml"))
	if err != nil {
		t.Fatal(err)
	}
	if _, err := sampler.readClock(t.Context()); err != nil {
		t.Error(err)
	}
	if _, err := NewSampler(server.URL, filepath.Join(dir, "wrong.yml")); !strings.Contains(fmt.Sprint(err), "bearer") {
		t.Errorf("an unknown key gave %v", err)
	}
}
