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

	"github.com/musterfleet/muster/proto/mask"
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
	// AuthURL, if set, trades ClientSecret, or else Token, for an access token, as ClientID.
	AuthURL, ClientID, ClientSecret string
	Insecure                        bool
	// Seconds, if set, replaces the installer's Timeout.
	Seconds int
}

var errNotFound = errors.New("not found")

// api talks to one server.
type api struct {
	Server
	client  *http.Client
	timeout time.Duration
	// roots maps v1, v2 and v3 to their URLs, once the server has been asked.
	roots map[string]string
	// access is the header that AuthURL gave, good until renewAt unless that is zero.
	access  string
	renewAt time.Time
	// outage is why the server was given up. It is not waited for again.
	outage  error
	secrets *mask.Set
	warn    func(format string, args ...any)
}

func (j *job) newAPI(server Server) *api {
	j.Secrets.Add(server.Token)
	j.Secrets.Add(server.Password)
	j.Secrets.Add(server.ClientSecret)
	j.hideCredentials(server.URL)
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.TLSClientConfig = &tls.Config{InsecureSkipVerify: j.Insecure || server.Insecure}
	a := &api{
		Server:  server,
		client:  &http.Client{Transport: transport},
		timeout: cmp.Or(time.Duration(server.Seconds)*time.Second, j.Timeout, time.Minute),
		secrets: j.Secrets,
		warn:    j.Warn,
	}
	a.client.CheckRedirect = func(next *http.Request, via []*http.Request) error {
		if !a.owns(next.URL) {
			next.Header.Del("Authorization")
		}
		if next.Method == http.MethodPost && next.URL.Host != via[0].URL.Host {
			return errors.New("it redirects the sign-in to another host")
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

func decode(body io.Reader, address string, reply any) error {
	if err := json.NewDecoder(io.LimitReader(body, maxReplyBytes)).Decode(reply); err != nil {
		return fmt.Errorf("%s does not answer as a Galaxy server does: %w", address, err)
	}
	return nil
}

func getJSON[T any](ctx context.Context, a *api, address string) (reply T, err error) {
	if a.outage != nil {
		return reply, a.outage
	}
	err = a.get(ctx, address, func(body io.Reader) error { return decode(body, address, &reply) })
	if isOutage(err) {
		a.outage = err
	}
	return reply, err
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

// discover finds the API, whose URL may be given with or without its /api/.
func (a *api) discover(ctx context.Context) error {
	type index struct {
		Versions map[string]string `json:"available_versions"`
	}
	base := strings.TrimSuffix(a.URL, "/") + "/"
	reply, err := getJSON[index](ctx, a, base)
	if isOutage(err) || errors.Is(err, errSignIn) {
		return err
	}
	if reply.Versions == nil && !strings.HasSuffix(base, "/api/") {
		base += "api/"
		reply, err = getJSON[index](ctx, a, base)
	}
	if isOutage(err) || errors.Is(err, errUnauthorized) {
		return err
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
