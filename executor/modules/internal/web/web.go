// Package web is the HTTP client of the modules. It honours the task's proxy
// variables, and keeps credentials from every host but the one that was named.
package web

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/musterfleet/muster/proto/module"
)

// Args is embedded in the arguments of the modules that let a task shape a request.
type Args struct {
	ForceBasicAuth      bool     `arg:"force_basic_auth" default:"false" doc:"Send the user and password at once, instead of after a 401."`
	ValidateCerts       bool     `arg:"validate_certs" default:"true" doc:"Check the server's certificate."`
	ClientCert          string   `arg:"client_cert,path" doc:"A PEM file with the client's certificate, and perhaps its key."`
	ClientKey           string   `arg:"client_key,path" doc:"A PEM file with the key of client_cert."`
	Ciphers             []string `arg:"ciphers" doc:"The cipher suites for TLS 1.2, by their OpenSSL or IANA names."`
	UseProxy            bool     `arg:"use_proxy" default:"true" doc:"Follow http_proxy, https_proxy and no_proxy."`
	UseNetrc            bool     `arg:"use_netrc" default:"true" doc:"Take missing credentials from ~/.netrc, or the file that NETRC names."`
	UseGSSAPI           bool     `arg:"use_gssapi" default:"false" doc:"Kerberos is not supported, so this must be false."`
	HTTPAgent           string   `arg:"http_agent" default:"ansible-httpget" doc:"The User-Agent header."`
	UnredirectedHeaders []string `arg:"unredirected_headers" doc:"Headers that no redirect carries along. Credentials never go to another host."`
	Decompress          bool     `arg:"decompress" default:"true" doc:"Unpack a response whose Content-Encoding is gzip."`
}

// Redirects says which redirects are followed.
type Redirects int

// The policies for redirects.
const (
	// FollowUsual follows those of GET and HEAD, and turns a redirected POST into a GET.
	FollowUsual Redirects = iota
	FollowAll
	// FollowSafe follows only those of GET and HEAD.
	FollowSafe
	FollowNone
)

// Request is one exchange, redirects included. Besides http and https, a file URL can be read.
type Request struct {
	Args
	Method, URL        string
	Username, Password string
	Header             http.Header
	// Body is read again for every redirect and challenge.
	Body *io.SectionReader
	// Timeout is the longest silence of the server, not the length of the transfer.
	Timeout            time.Duration
	Redirects          Redirects
	CAPath, UnixSocket string
}

// NewRequest returns a GET with the defaults of [Args].
func NewRequest(url string, validateCerts bool) Request {
	return Request{URL: url, Timeout: 30 * time.Second, Args: Args{
		ValidateCerts: validateCerts, UseProxy: true, UseNetrc: true, Decompress: true, HTTPAgent: "ansible-httpget",
	}}
}

// CopyTo writes the body of the response to w. Any status but 200 is an error.
func (r Request) CopyTo(ctx context.Context, node *module.Node, w io.Writer) error {
	response, err := r.Do(ctx, node)
	if err == nil {
		defer response.Close()
		if err = errors.New(response.Message()); response.Status == http.StatusOK {
			_, err = io.Copy(w, response.Body)
		}
	}
	if err != nil {
		return fmt.Errorf("cannot download %s: %w", Redact(r.URL), err)
	}
	return nil
}

// Read is [Request.CopyTo] for something small, such as a key.
func (r Request) Read(ctx context.Context, node *module.Node) ([]byte, error) {
	var body Buffer
	err := r.CopyTo(ctx, node, &body)
	return body.Bytes(), err
}

// Buffer holds a body in memory, up to [module.MaxOutputSize].
type Buffer struct{ kept bytes.Buffer }

// Bytes returns what was written.
func (b *Buffer) Bytes() []byte { return b.kept.Bytes() }

func (b *Buffer) Write(data []byte) (int, error) {
	if b.kept.Len()+len(data) > module.MaxOutputSize {
		return 0, fmt.Errorf("the response is larger than the limit of %d MiB", module.MaxOutputSize>>20)
	}
	return b.kept.Write(data)
}
