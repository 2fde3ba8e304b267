package web

import (
	"cmp"
	"crypto/x509"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
)

// trusting is the transport of one task. It trusts the authorities that the node has when the task first needs
// them. Go would read them once, and an executor outlives changes to them.
type trusting struct{ *http.Transport }

// RoundTrip implements [http.RoundTripper].
func (t trusting) RoundTrip(request *http.Request) (*http.Response, error) {
	config := t.TLSClientConfig
	// macOS is asked about each certificate.
	unread := config.RootCAs == nil && !config.InsecureSkipVerify && runtime.GOOS != "darwin"
	if unread && t.needsTLS(request) {
		config.RootCAs = readAuthorities()
	}
	return t.Transport.RoundTrip(request)
}

func (t trusting) needsTLS(request *http.Request) bool {
	if request.URL.Scheme == "https" || t.Proxy == nil {
		return request.URL.Scheme == "https"
	}
	proxy, _ := t.Proxy(request) // The transport will report it.
	return proxy != nil && proxy.Scheme == "https"
}

// readAuthorities reads the system's bundle and directories, or those that OpenSSL's variables name.
func readAuthorities() *x509.CertPool {
	bundles := []string{
		"/etc/ssl/certs/ca-certificates.crt",
		"/etc/pki/tls/certs/ca-bundle.crt",
		"/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
		"/etc/ssl/ca-bundle.pem",
		"/etc/ssl/cert.pem",
	}
	if own := os.Getenv("SSL_CERT_FILE"); own != "" {
		bundles = []string{own}
	}
	pool := x509.NewCertPool()
	var read []os.FileInfo
	add := func(path string) bool {
		info, err := os.Stat(path)
		if err != nil || !info.Mode().IsRegular() {
			return false
		}
		// Most files have several names.
		if slices.ContainsFunc(read, func(other os.FileInfo) bool { return os.SameFile(info, other) }) {
			return true
		}
		read = append(read, info)
		data, _ := os.ReadFile(path) // What cannot be read is not trusted.
		return pool.AppendCertsFromPEM(data)
	}
	for _, bundle := range bundles {
		if add(bundle) {
			break
		}
	}
	for _, dir := range filepath.SplitList(cmp.Or(os.Getenv("SSL_CERT_DIR"), "/etc/ssl/certs:/etc/pki/tls/certs")) {
		entries, _ := os.ReadDir(dir) // A system has only some of them.
		for _, entry := range entries {
			add(filepath.Join(dir, entry.Name()))
		}
	}
	return pool
}
