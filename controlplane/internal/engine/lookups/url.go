package lookups

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/proto/httpauth"
	"github.com/musterfleet/muster/proto/value"
)

type urlOptions struct {
	ValidateCerts bool              `arg:"validate_certs" default:"true" doc:"Check the server's certificate."`
	CAPath        string            `arg:"ca_path" doc:"A PEM file of the authorities to trust."`
	SplitLines    bool              `arg:"split_lines" default:"true" doc:"Give each line as a result of its own."`
	UseProxy      bool              `arg:"use_proxy" default:"true" doc:"Use the proxy that the environment names."`
	Username      string            `arg:"username" doc:"For basic authentication."`
	Password      string            `arg:"password,secret" doc:"For basic authentication."`
	ForceAuth     bool              `arg:"force_basic_auth" default:"false" doc:"Send the password before the server asks for it."`
	Headers       map[string]string `arg:"headers" doc:"Headers for the request."`
	Unredirected  []string          `arg:"unredirected_headers" doc:"Headers to drop on a redirect."`
	Agent         string            `arg:"http_agent" default:"ansible-httpget" doc:"The User-Agent header."`
	Force         bool              `arg:"force" default:"false" doc:"Ask caches for a fresh copy."`
	Timeout       float64           `arg:"timeout" default:"10" doc:"Seconds to wait for the whole answer."`
	Redirects     string            `arg:"follow_redirects" default:"urllib2" choices:"urllib2,all,safe,yes,none,no" doc:"Whether to follow redirects."`
	UnixSocket    string            `arg:"unix_socket" doc:"A socket to connect to, instead of the URL's host."`
	Ciphers       []string          `arg:"ciphers" doc:"The suites to offer for TLS 1.2, each by its name."`
	UseNetrc      bool              `arg:"use_netrc" default:"true" doc:"Take missing credentials from ~/.netrc, or the file that NETRC names."`
}

func fetchURL(r request, options urlOptions) (value.List, error) {
	client, err := options.client()
	if err != nil {
		return nil, err
	}
	defer client.CloseIdleConnections()
	return r.each(func(address string) (lines value.List, err error) {
		options := options.withNetrc(address)
		r.registry.Secrets.Add(options.Password)
		text, err := options.get(cmp.Or(r.context.Ctx, context.Background()), client, address, options.ForceAuth)
		if !options.SplitLines {
			return value.List{value.Text(text)}, err
		}
		for line := range strings.Lines(text) {
			lines = append(lines, value.Text(strings.TrimRight(line, "\r\n")))
		}
		return lines, err
	})
}

// withNetrc fills in the login for an address, unless there is one.
func (o urlOptions) withNetrc(address string) urlOptions {
	target, err := url.Parse(address)
	if err != nil || !o.UseNetrc || o.Username != "" || target.User != nil {
		return o
	}
	for name := range o.Headers {
		if strings.EqualFold(name, "Authorization") {
			return o
		}
	}
	home, _ := os.UserHomeDir()
	text, _ := os.ReadFile(cmp.Or(os.Getenv("NETRC"), filepath.Join(home, ".netrc"))) // Most users have none.
	o.Username, o.Password = httpauth.NetrcLogin(string(text), target.Hostname())
	o.ForceAuth = true
	return o
}

func (o urlOptions) client() (*http.Client, error) {
	suites, err := httpauth.CipherSuites(o.Ciphers)
	if err != nil {
		return nil, err
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.TLSClientConfig = &tls.Config{InsecureSkipVerify: !o.ValidateCerts, CipherSuites: suites}
	if !o.UseProxy || o.UnixSocket != "" {
		transport.Proxy = nil
	}
	if o.UnixSocket != "" {
		transport.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", o.UnixSocket)
		}
	}
	if o.CAPath != "" {
		authorities, err := os.ReadFile(o.CAPath)
		transport.TLSClientConfig.RootCAs = x509.NewCertPool()
		if !transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(authorities) {
			return nil, cmp.Or(err, fmt.Errorf("%s holds no certificate", o.CAPath))
		}
	}
	return &http.Client{
		Transport:     transport,
		Timeout:       time.Duration(o.Timeout * float64(time.Second)),
		CheckRedirect: o.redirect,
	}, nil
}

func (o urlOptions) redirect(next *http.Request, via []*http.Request) error {
	for _, name := range o.Unredirected {
		next.Header.Del(name)
	}
	if first := via[0].URL; next.URL.Host != first.Host || next.URL.Scheme != first.Scheme {
		next.Header.Del("Authorization")
		next.Header.Del("Cookie")
	}
	switch {
	case strings.HasPrefix(o.Redirects, "no"):
		return http.ErrUseLastResponse
	case len(via) >= 10:
		return errors.New("it redirects more than 10 times")
	}
	return nil
}

func (o urlOptions) get(ctx context.Context, client *http.Client, address string, signIn bool) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return "", err
	}
	request.Header.Set("User-Agent", o.Agent)
	if o.Force {
		request.Header.Set("Cache-Control", "no-cache")
	}
	for name, text := range o.Headers {
		request.Header.Set(name, text)
	}
	if signIn && o.Username != "" {
		request.SetBasicAuth(o.Username, o.Password)
	}
	response, err := client.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusUnauthorized && !signIn && o.Username != "" {
		return o.get(ctx, client, address, true)
	} else if response.StatusCode/100 != 2 {
		return "", fmt.Errorf("%s answers %s", request.URL.Redacted(), response.Status)
	}
	body, err := source.ReadAll(request.URL.Redacted(), response.Body)
	return string(body), err
}
