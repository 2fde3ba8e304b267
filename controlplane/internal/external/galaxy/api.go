package galaxy

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// The limits on what a server says.
const (
	maxReplyBytes = 32 << 20
	maxPages      = 1000
)

// Server is a Galaxy server, and how to sign in to it.
type Server struct {
	Name, URL          string
	Token              string
	Username, Password string
	// AuthURL, if set, trades Token for an access token, as ClientID.
	AuthURL, ClientID string
	Insecure          bool
}

var errNotFound = errors.New("not found")

// api talks to one server.
type api struct {
	Server
	client  *http.Client
	timeout time.Duration
	// roots maps v1, v2 and v3 to their URLs, once the server has been asked.
	roots         map[string]string
	authorization string
}

func (j *job) newAPI(server Server) *api {
	j.Secrets.Add(server.Token)
	j.Secrets.Add(server.Password)
	j.hideCredentials(server.URL)
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.TLSClientConfig = &tls.Config{InsecureSkipVerify: j.Insecure || server.Insecure}
	a := &api{Server: server, client: &http.Client{Transport: transport}, timeout: cmp.Or(j.Timeout, time.Minute)}
	a.client.CheckRedirect = func(next *http.Request, via []*http.Request) error {
		if !a.owns(next.URL) {
			next.Header.Del("Authorization")
		}
		if len(via) >= 10 {
			return errors.New("it redirects more than 10 times")
		}
		return nil
	}
	return a
}

// owns reports whether an address is the server's own, and so may be sent its credentials.
func (a *api) owns(address *url.URL) bool {
	own, err := url.Parse(a.URL)
	return err == nil && own.Host == address.Host && own.Scheme == address.Scheme
}

func (a *api) get(ctx context.Context, address string) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	switch {
	case !a.owns(request.URL):
	case a.authorization != "":
		request.Header.Set("Authorization", a.authorization)
	case a.Username != "":
		request.SetBasicAuth(a.Username, a.Password)
	}
	return a.send(request)
}

// send gives up on a server that is silent for too long, however long the whole reply takes.
func (a *api) send(request *http.Request) (io.ReadCloser, error) {
	ctx, cancel := context.WithCancelCause(request.Context())
	silence := time.AfterFunc(a.timeout, func() { cancel(fmt.Errorf("there was no answer for %s", a.timeout)) })
	response, err := a.client.Do(request.WithContext(ctx)) //nolint:bodyclose // The watched body closes it.
	if err != nil {
		silence.Stop()
		return nil, err
	}
	body := watchedBody{response.Body, silence, a.timeout}
	switch response.StatusCode {
	case http.StatusOK:
		return body, nil
	case http.StatusNotFound:
		err = fmt.Errorf("%s was %w", request.URL.Redacted(), errNotFound)
	case http.StatusUnauthorized, http.StatusForbidden:
		err = fmt.Errorf("%s answers %s; check the server's token", request.URL.Redacted(), response.Status)
	default:
		err = fmt.Errorf("%s answers %s", request.URL.Redacted(), response.Status)
	}
	_ = body.Close() // The status says all.
	return nil, err
}

type watchedBody struct {
	body    io.ReadCloser
	silence *time.Timer
	timeout time.Duration
}

func (b watchedBody) Read(into []byte) (int, error) {
	b.silence.Reset(b.timeout)
	return b.body.Read(into)
}

func (b watchedBody) Close() error {
	b.silence.Stop()
	return b.body.Close()
}

func decode[T any](body io.ReadCloser, address string) (reply T, err error) {
	defer body.Close()
	if err := json.NewDecoder(io.LimitReader(body, maxReplyBytes)).Decode(&reply); err != nil {
		return reply, fmt.Errorf("%s does not answer as a Galaxy server does: %w", address, err)
	}
	return reply, nil
}

func getJSON[T any](ctx context.Context, a *api, address string) (reply T, err error) {
	body, err := a.get(ctx, address)
	if err != nil {
		return reply, err
	}
	return decode[T](body, address)
}

// getAll follows the pages of a list, in the form of any version of the API.
func getAll[T any](ctx context.Context, a *api, address string) (all []T, err error) {
	for range maxPages {
		page, err := getJSON[struct {
			Data, Results []T
			Next          string
			NextLink      string `json:"next_link"`
			Links         struct{ Next string }
		}](ctx, a, address)
		all = append(append(all, page.Data...), page.Results...)
		next := cmp.Or(page.Links.Next, page.NextLink, page.Next)
		if err != nil || next == "" {
			return all, err
		}
		address = resolveURL(address, next)
	}
	return nil, fmt.Errorf("%s has more than the limit of %d pages", address, maxPages)
}

// resolveURL leaves what is no URL for the request to refuse.
func resolveURL(base, reference string) string {
	parsed, err := url.Parse(base)
	if err == nil {
		parsed, err = parsed.Parse(reference)
	}
	if err != nil {
		return reference
	}
	return parsed.String()
}

// root returns the URL of the first of some versions of the API that the server has.
func (a *api) root(ctx context.Context, versions ...string) (string, error) {
	if a.roots == nil {
		if err := a.signIn(ctx); err != nil {
			return "", err
		}
		if err := a.discover(ctx); err != nil {
			return "", err
		}
	}
	for _, version := range versions {
		if root, ok := a.roots[version]; ok {
			return root, nil
		}
	}
	return "", fmt.Errorf("the API %s of %s was %w", versions[0], a.URL, errNotFound)
}

func (a *api) signIn(ctx context.Context) error {
	if a.AuthURL == "" {
		if a.Token != "" {
			a.authorization = "Token " + a.Token
		}
		return nil
	}
	form := url.Values{
		"grant_type":    {"refresh_token"},
		"client_id":     {cmp.Or(a.ClientID, "cloud-services")},
		"refresh_token": {a.Token},
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, a.AuthURL, strings.NewReader(form.Encode()))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	body, err := a.send(request)
	if err != nil {
		return err
	}
	reply, err := decode[struct {
		Token string `json:"access_token"`
	}](body, a.AuthURL)
	a.authorization = "Bearer " + reply.Token
	return err
}

// discover finds the API, whose URL may be given with or without its /api/.
func (a *api) discover(ctx context.Context) error {
	type index struct {
		Versions map[string]string `json:"available_versions"`
	}
	base := strings.TrimSuffix(a.URL, "/") + "/"
	reply, err := getJSON[index](ctx, a, base)
	if reply.Versions == nil && !strings.HasSuffix(base, "/api/") {
		base += "api/"
		reply, err = getJSON[index](ctx, a, base)
	}
	if reply.Versions == nil {
		// Not wrapped: a wrong address must not pass for a missing collection.
		return errors.New(
			a.URL + " is no Galaxy server: " + cmp.Or(err, errors.New("it lists no versions of its API")).Error())
	}
	a.roots = map[string]string{}
	for version, path := range reply.Versions {
		a.roots[version] = strings.TrimSuffix(resolveURL(base, path), "/") + "/"
	}
	return nil
}
