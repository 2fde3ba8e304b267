package web

import (
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/musterfleet/muster/proto/module"
)

const mostRedirects = 10

// Response is the last answer of an exchange, whatever its status.
type Response struct {
	Status int
	Reason string
	Header http.Header
	Body   io.Reader
	// URL is where the redirects led, without credentials.
	URL        *url.URL
	Redirected bool
	// Cookies were set by any of the answers.
	Cookies []*http.Cookie

	source io.Closer
}

// Close ends the transfer.
func (r *Response) Close() { _ = r.source.Close() }

// Message words the status as playbooks know it.
func (r *Response) Message() string {
	if r.Status < http.StatusMultipleChoices {
		return fmt.Sprintf("OK (%s bytes)", cmp.Or(r.Header.Get("Content-Length"), "unknown"))
	}
	return fmt.Sprintf("HTTP Error %d: %s", r.Status, r.Reason)
}

var userInfo = regexp.MustCompile(`^(\w+://[^/:@]*):[^/]*@`)

// Redact hides the password in a URL, even a malformed one.
func Redact(address string) string { return userInfo.ReplaceAllString(address, "$1:********@") }

// Do sends the request, and follows its redirects.
func (r Request) Do(ctx context.Context, node *module.Node) (*Response, error) {
	if err := module.NotAhead(node); err != nil {
		return nil, err
	}
	target, err := url.Parse(strings.TrimSpace(r.URL))
	switch {
	case err != nil:
		return nil, fmt.Errorf("%s is not a URL", Redact(r.URL))
	case r.UseGSSAPI:
		return nil, errors.New("use_gssapi is not supported; run curl --negotiate with the command module")
	case target.Scheme == "file":
		return openFile(target)
	case !isHTTP(target):
		return nil, fmt.Errorf("unknown url type: %q; http, https and file are supported", Redact(r.URL))
	}
	transport, err := r.transport(node)
	if err != nil {
		return nil, err
	}
	r.Method = cmp.Or(r.Method, http.MethodGet)
	r.adoptCredentials(node, target)
	x := exchange{Request: r, client: http.Client{
		Transport:     trusting{transport},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	x.client.Jar, _ = cookiejar.New(nil) // It has no way to fail.
	response, err := x.follow(ctx, target)
	if ctx.Err() != nil && err != nil {
		return nil, context.Cause(ctx)
	}
	if fault, ok := errors.AsType[*url.Error](err); ok {
		err = fault.Err
	}
	return response, err
}

func isHTTP(target *url.URL) bool { return target.Scheme == "http" || target.Scheme == "https" }

func openFile(target *url.URL) (*Response, error) {
	file, err := os.Open(target.Path)
	if err != nil {
		return nil, err
	}
	header := http.Header{}
	if info, err := file.Stat(); err == nil {
		header.Set("Content-Length", strconv.FormatInt(info.Size(), 10))
		header.Set("Last-Modified", info.ModTime().UTC().Format(http.TimeFormat))
	}
	return &Response{Status: http.StatusOK, Reason: "OK", Header: header, Body: file, URL: target, source: file}, nil
}

// exchange is a request that redirects rewrite as it goes.
type exchange struct {
	Request
	client  http.Client
	cookies []*http.Cookie
}

func (x *exchange) follow(ctx context.Context, target *url.URL) (*Response, error) {
	for hops := range mostRedirects + 1 {
		answer, err := x.authenticated(ctx, target)
		if err != nil {
			return nil, err
		}
		next, err := answer.Location()
		if err != nil || !x.follows(answer.StatusCode) {
			return x.conclude(answer, target, hops > 0)
		}
		_ = answer.Body.Close()
		if !isHTTP(next) {
			return nil, fmt.Errorf("the server redirects to %s, which is not http or https", next.Redacted())
		}
		next.User = nil
		x.redirect(answer.StatusCode, target, next)
		target = next
	}
	return nil, fmt.Errorf("the server redirects more than %d times", mostRedirects)
}

func keepsMethod(status int) bool {
	return status == http.StatusTemporaryRedirect || status == http.StatusPermanentRedirect
}

func (x *exchange) follows(status int) bool {
	moved := status >= http.StatusMovedPermanently && status <= http.StatusSeeOther
	switch {
	case !moved && !keepsMethod(status), x.Redirects == FollowNone:
		return false
	case x.Redirects == FollowAll, x.Method == http.MethodGet, x.Method == http.MethodHead:
		return true
	}
	return x.Redirects == FollowUsual && moved && x.Method == http.MethodPost
}

func (x *exchange) redirect(status int, from, to *url.URL) {
	for _, name := range x.UnredirectedHeaders {
		x.Header.Del(name)
	}
	if !sameOrigin(from, to) {
		x.Request = x.Anonymous()
	}
	if keepsMethod(status) {
		return
	}
	x.Body = nil
	x.Header.Del("Content-Type")
	if x.Method != http.MethodHead && (status != http.StatusMovedPermanently || x.Method == http.MethodPost) {
		x.Method = http.MethodGet
	}
}

// sameOrigin also holds for the step from a host's plain port to its TLS port.
func sameOrigin(from, to *url.URL) bool {
	if from.Scheme != to.Scheme && (to.Scheme != "https" || from.Port() != "" || to.Port() != "") {
		return false
	}
	return strings.EqualFold(from.Host, to.Host)
}

// Anonymous returns the request without what was meant for its host alone.
func (r Request) Anonymous() Request {
	r.Username, r.Password, r.Header = "", "", r.Header.Clone()
	maps.DeleteFunc(r.Header, func(name string, _ []string) bool { return name == "Host" || isCredential(name) })
	return r
}

func isCredential(header string) bool {
	return slices.ContainsFunc(
		[]string{"auth", "cookie", "key", "password", "secret", "session", "token"},
		func(word string) bool {
			return strings.Contains(strings.ToLower(header), word)
		},
	)
}

func (x *exchange) send(ctx context.Context, target *url.URL, authorization string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, x.Method, target.String(), nil)
	if err != nil {
		return nil, err
	}
	if x.Body != nil && x.Body.Size() > 0 {
		request.Body = io.NopCloser(io.NewSectionReader(x.Body, 0, x.Body.Size()))
		request.ContentLength = x.Body.Size()
	}
	request.Header = x.Header.Clone()
	request.Host = x.Header.Get("Host")
	if request.Header.Get("User-Agent") == "" {
		request.Header.Set("User-Agent", x.HTTPAgent)
	}
	if authorization != "" {
		request.Header.Set("Authorization", authorization)
	}
	answer, err := x.client.Do(request)
	if err == nil {
		x.cookies = append(x.cookies, answer.Cookies()...)
	}
	return answer, err
}

func (x *exchange) conclude(answer *http.Response, target *url.URL, redirected bool) (*Response, error) {
	_, reason, _ := strings.Cut(answer.Status, " ")
	response := &Response{
		Status: answer.StatusCode, Reason: reason, Header: answer.Header, Body: answer.Body,
		URL: target, Redirected: redirected, Cookies: x.cookies, source: answer.Body,
	}
	if x.Decompress && strings.EqualFold(answer.Header.Get("Content-Encoding"), "gzip") {
		if unpacked, err := gzip.NewReader(answer.Body); err == nil {
			response.Body = unpacked
		} else if !errors.Is(err, io.EOF) { // An answer to HEAD has the header and no body.
			response.Close()
			return nil, err
		}
	}
	return response, nil
}
