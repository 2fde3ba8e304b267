package web

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/musterfleet/muster/executor/modules/internal/resolver"
	"github.com/musterfleet/muster/proto/httpauth"
	"github.com/musterfleet/muster/proto/module"
)

func (r Request) transport(node *module.Node) (*http.Transport, error) {
	config, err := r.tlsConfig(node)
	if err != nil {
		return nil, err
	}
	transport := &http.Transport{
		TLSClientConfig:    config,
		DisableKeepAlives:  true,
		DisableCompression: true,
		DialContext:        r.dial,
	}
	if r.UseProxy && r.UnixSocket == "" {
		transport.Proxy = func(request *http.Request) (*url.URL, error) { return proxyFor(node, request.URL) }
	}
	return transport, nil
}

func (r Request) dial(ctx context.Context, network, address string) (net.Conn, error) {
	if r.UnixSocket != "" {
		network, address = "unix", r.UnixSocket
	} else {
		host, _, _ := net.SplitHostPort(address) // The transport has joined it.
		end, err := resolver.Begin(ctx, host)
		if err != nil {
			return nil, err
		}
		defer end()
	}
	conn, err := (&net.Dialer{Timeout: r.Timeout}).DialContext(ctx, network, address)
	if err != nil || r.Timeout <= 0 {
		return conn, err
	}
	return impatientConn{conn, r.Timeout}, nil
}

// impatientConn fails when nothing has moved in either direction for a while.
type impatientConn struct {
	net.Conn
	patience time.Duration
}

func (c impatientConn) Read(data []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(c.patience)) // On a closed connection the read says so.
	return c.Conn.Read(data)
}

func (c impatientConn) Write(data []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(c.patience))
	return c.Conn.Write(data)
}

// proxyFor reads the task's environment. Go's own function reads only that of the process, and only once.
func proxyFor(node *module.Node, target *url.URL) (*url.URL, error) {
	variable := func(name string) string {
		text, set := node.LookupEnv(name)
		if !set {
			text, _ = node.LookupEnv(strings.ToUpper(name))
		}
		return text
	}
	proxy := variable(target.Scheme + "_proxy")
	exempt := slices.ContainsFunc(strings.Split(strings.ToLower(variable("no_proxy")), ","), func(name string) bool {
		name = "." + strings.TrimLeft(strings.TrimSpace(name), ".")
		return name == ".*" || strings.HasSuffix(strings.ToLower("."+target.Host), name) ||
			strings.HasSuffix(strings.ToLower("."+target.Hostname()), name)
	})
	if proxy == "" || exempt {
		return nil, nil
	}
	if !strings.Contains(proxy, "://") {
		proxy = "http://" + proxy
	}
	parsed, err := url.Parse(proxy)
	if err != nil {
		return nil, fmt.Errorf("%s_proxy is not a URL", target.Scheme)
	}
	return parsed, nil
}

func (r Request) tlsConfig(node *module.Node) (config *tls.Config, err error) {
	config = &tls.Config{InsecureSkipVerify: !r.ValidateCerts}
	if r.ClientCert != "" {
		pair, err := tls.LoadX509KeyPair(r.ClientCert, cmp.Or(r.ClientKey, r.ClientCert))
		if err != nil {
			return nil, fmt.Errorf("client_cert: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	roots := r.CAPath
	if own, _ := node.LookupEnv("SSL_CERT_FILE"); roots == "" && own != os.Getenv("SSL_CERT_FILE") {
		roots = own
	}
	if roots != "" {
		bundle, err := os.ReadFile(roots)
		if err != nil {
			return nil, err
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(bundle) {
			return nil, fmt.Errorf("%s holds no certificate in PEM form", roots)
		}
	}
	config.CipherSuites, err = httpauth.CipherSuites(r.Ciphers)
	return config, err
}
