package accounts

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/musterfleet/muster/proto/value"
)

// largestGroupList holds the 11,000 ids that Microsoft Graph lists at most.
const largestGroupList = 1 << 20

// conversation is the requests of one sign-in to the provider.
type conversation struct {
	*oidc.Provider
	config *oauth2.Config
	client *http.Client
	// outage is why a request got no proper answer. The libraries' errors do not tell that from a refusal.
	outage atomic.Pointer[string]
}

// RoundTrip implements [http.RoundTripper].
func (c *conversation) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := http.DefaultTransport.RoundTrip(request)
	switch {
	case err != nil:
		c.outage.Store(new(fmt.Sprintf("could not be reached (%.200s)", err)))
	case response.StatusCode >= http.StatusInternalServerError || response.StatusCode == http.StatusTooManyRequests:
		c.outage.Store(new(fmt.Sprintf("is out of order (it answered %d)", response.StatusCode)))
	}
	return response, err
}

// unavailable returns an error if the provider has been away.
func (c *conversation) unavailable() error {
	if outage := c.outage.Load(); outage != nil {
		return status.Errorf(codes.Unavailable, "the sign-in provider %s; try again later", *outage)
	}
	return nil
}

// failed is the error for a step that went wrong, which is the provider's outage if it had one.
func (c *conversation) failed(code codes.Code, format string, args ...any) error {
	if err := c.unavailable(); err != nil {
		return err
	}
	return status.Errorf(code, format, args...)
}

// discover asks each time, so that a provider that is down keeps no server from starting.
func (p Provider) discover(ctx context.Context) (context.Context, *conversation, error) {
	c := &conversation{}
	c.client = &http.Client{Timeout: providerPatience, Transport: c}
	ctx = oidc.ClientContext(ctx, c.client)
	provider, err := oidc.NewProvider(ctx, p.Issuer)
	if err != nil {
		return nil, nil, c.failed(codes.Unavailable,
			"the sign-in provider gave no valid description (%.200s); ask an admin to check its address", err)
	}
	c.Provider = provider
	c.config = &oauth2.Config{
		ClientID: p.ClientID, ClientSecret: p.ClientSecret, Endpoint: provider.Endpoint(), RedirectURL: p.Redirect,
		Scopes: append([]string{oidc.ScopeOpenID, "profile", "email"}, p.Scopes...),
	}
	return ctx, c, nil
}

func (c *conversation) exchange(ctx context.Context, flow Flow, code string) (*oauth2.Token, error) {
	tokens, err := c.config.Exchange(ctx, code, oauth2.VerifierOption(flow.derive("verifier")))
	refusal, refused := errors.AsType[*oauth2.RetrieveError](err)
	switch {
	case err == nil:
		return tokens, nil
	case !refused:
		return nil, c.failed(codes.Unavailable, "the sign-in provider's answer makes no sense (%.200s)", err)
	case refusal.ErrorCode == "invalid_client" || refusal.ErrorCode == "unauthorized_client":
		return nil, c.failed(codes.Unavailable,
			"the sign-in provider does not accept this server's client id or secret; ask an admin")
	case refusal.ErrorCode == "":
		return nil, c.failed(codes.Unavailable, "the sign-in provider answered %d, and gave no reason",
			refusal.Response.StatusCode)
	}
	return nil, c.failed(codes.Unauthenticated, "the provider refused the code (%.40s); try again", refusal.ErrorCode)
}

// completeFromUserInfo adds what a thin token, such as Okta's, leaves out.
// Where the provider refuses that, as AD FS does, the token's own claims decide.
func (c *conversation) completeFromUserInfo(
	ctx context.Context, tokens *oauth2.Token, claims *value.Map,
) (*value.Map, error) {
	info, err := c.UserInfo(ctx, oauth2.StaticTokenSource(tokens))
	if err != nil {
		return claims, c.unavailable()
	}
	if info.Subject != claims.Text("sub") {
		return claims, nil
	}
	more, err := claimsOf(info.Claims)
	if err != nil {
		return claims, err
	}
	// Each one's word on an address holds only for its own address.
	if !claims.Has("email") {
		claims.Delete("email_verified")
	} else if claims.Text("email") != more.Text("email") {
		more.Delete("email_verified")
	}
	return more.Update(claims), nil
}

// groupsFromGraph lists the groups of somebody who has too many for Entra's token. The address in the token is one of
// an API that has been retired, so it goes by the provider's description, which also fits the national clouds.
func (c *conversation) groupsFromGraph(ctx context.Context, tokens *oauth2.Token) ([]string, error) {
	const tooMany = "you are in too many groups for the provider to list"
	var described struct {
		Issuer string `json:"issuer"`
		Graph  string `json:"msgraph_host"`
	}
	if c.Claims(&described) != nil || described.Graph == "" {
		return nil, status.Error(codes.PermissionDenied,
			tooMany+"; ask an admin to have it send only the groups that are assigned to this application")
	}
	scheme, _, _ := strings.Cut(described.Issuer, ":")
	address := url.URL{Scheme: scheme, Host: described.Graph, Path: "/v1.0/me/getMemberGroups"}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address.String(),
		strings.NewReader(`{"securityEnabledOnly": false}`))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	tokens.SetAuthHeader(request)
	response, err := c.client.Do(request)
	if err != nil {
		return nil, c.failed(codes.Unavailable, "Microsoft Graph did not list your groups (%.200s)", err)
	}
	defer response.Body.Close()
	var listed struct{ Value []string }
	err = json.NewDecoder(io.LimitReader(response.Body, largestGroupList)).Decode(&listed)
	if err != nil || response.StatusCode != http.StatusOK {
		return nil, c.failed(codes.PermissionDenied, tooMany+", and Microsoft Graph gave no list (it answered %d); "+
			"ask an admin to grant this application the permission User.Read", response.StatusCode)
	}
	return listed.Value, nil
}
