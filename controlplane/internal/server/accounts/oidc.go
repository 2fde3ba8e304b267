package accounts

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/musterfleet/muster/controlplane/internal/server/authz"
	"github.com/musterfleet/muster/controlplane/internal/server/store"
	"github.com/musterfleet/muster/proto/value"
)

const providerPatience = 15 * time.Second

// OIDC describes an OpenID Connect provider. Without an issuer there is none.
type OIDC struct {
	Issuer, ClientID, ClientSecret string
	// Scopes are asked for beside openid, profile and email.
	Scopes []string
	// GroupsClaim is the dotted path of the claim that lists groups.
	GroupsClaim string
	// Roles gives the role of each group, and under "*" that of everybody.
	Roles map[string]string
}

// Check finds the faults that need no provider to find.
func (o OIDC) Check() error {
	issuer, err := url.Parse(o.Issuer)
	switch {
	case o.Issuer == "" && o.ClientID+o.ClientSecret == "" && len(o.Roles) == 0:
		return nil
	case err != nil || issuer.Host == "" ||
		issuer.Scheme != "https" && (issuer.Scheme != "http" || !isLoopback(issuer.Hostname())):
		return errors.New("--oidc-issuer must be an https URL")
	case o.ClientID == "":
		return errors.New("--oidc-issuer needs --oidc-client-id")
	case len(o.Roles) == 0:
		return errors.New(
			"nobody could sign in through OpenID Connect; add --oidc-role GROUP=ROLE, or '*=viewer' for everybody")
	case o.Roles["*"] != "" && isPublic(issuer):
		return fmt.Errorf("--oidc-role '*' would admit anybody with an account at %s; name groups instead, "+
			"or for Google a domain: --oidc-groups-claim hd --oidc-role example.com=viewer", issuer.Hostname())
	}
	for _, role := range o.Roles {
		if _, err := authz.ParseRole(role); err != nil {
			return fmt.Errorf("--oidc-role: %w", err)
		}
	}
	return nil
}

// publicIssuers are those at which anybody can open an account. The last is Microsoft's tenant of personal accounts.
var publicIssuers = []string{
	"accounts.google.com", "appleid.apple.com", "gitlab.com", "codeberg.org", "gitea.com", "www.facebook.com",
	"www.linkedin.com/oauth", "login.salesforce.com", "slack.com", "api.login.yahoo.com", "login.live.com",
	"login.microsoftonline.com/common", "login.microsoftonline.com/organizations",
	"login.microsoftonline.com/consumers", "login.microsoftonline.com/9188040d-6c67-4c5b-b112-36a304b66dad",
}

func isPublic(issuer *url.URL) bool {
	address := strings.ToLower(issuer.Hostname() + issuer.Path + "/")
	return slices.ContainsFunc(publicIssuers, func(public string) bool { return strings.HasPrefix(address, public+"/") })
}

func isLoopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }

// Flow is one attempt to sign in. It is a secret that only the browser keeps, and all else derives from it.
type Flow string

// NewFlow begins an attempt.
func NewFlow() Flow { return Flow(rand.Text()) }

func (f Flow) derive(purpose string) string { return authz.Hash(purpose + " " + string(f)) }

// Provider signs people in by the authorisation code flow, with PKCE.
type Provider struct {
	OIDC
	Accounts *Service
	// Redirect is where the provider sends the browser back to.
	Redirect string
}

// discover asks each time, so that a provider that is down keeps no server from starting.
func (p Provider) discover(ctx context.Context) (context.Context, *oidc.Provider, *oauth2.Config, error) {
	ctx = oidc.ClientContext(ctx, &http.Client{Timeout: providerPatience})
	provider, err := oidc.NewProvider(ctx, p.Issuer)
	if err != nil {
		return nil, nil, nil, err
	}
	return ctx, provider, &oauth2.Config{
		ClientID: p.ClientID, ClientSecret: p.ClientSecret, Endpoint: provider.Endpoint(), RedirectURL: p.Redirect,
		Scopes: append([]string{oidc.ScopeOpenID, "profile", "email"}, p.Scopes...),
	}, nil
}

// Begin returns where to send the browser.
func (p Provider) Begin(ctx context.Context, flow Flow) (string, error) {
	_, _, config, err := p.discover(ctx)
	if err != nil {
		return "", err
	}
	return config.AuthCodeURL(flow.derive("state"), oidc.Nonce(flow.derive("nonce")),
		oauth2.S256ChallengeOption(flow.derive("verifier"))), nil
}

// Finish takes the query with which the browser came back, and returns the secret of a new session.
func (p Provider) Finish(ctx context.Context, flow Flow, query url.Values, address string) (session string, err error) {
	defer func() { p.Accounts.count(err) }()
	if flow == "" || subtle.ConstantTimeCompare([]byte(query.Get("state")), []byte(flow.derive("state"))) != 1 {
		return "", status.Error(codes.Unauthenticated,
			"this sign-in took too long, or began in another browser; try again")
	} else if query.Has("error") {
		return "", status.Errorf(codes.Unauthenticated, "the provider refused the sign-in (%.40s)", query.Get("error"))
	}
	source := []limit{{"oidc " + authz.SourceOf(address).String(), 10 * attemptsPerSource}}
	if err := p.Accounts.store.Tx(ctx, func(tx *sql.Tx) error {
		return p.Accounts.attempt(ctx, tx, source)
	}); err != nil {
		return "", err
	}
	token, claims, err := p.redeem(ctx, flow, query.Get("code"))
	if err != nil {
		return "", err
	}
	name := cmp.Or(claims.Text("preferred_username"), token.Subject)
	verified, _ := value.Convert(value.Text(claims.Text("email_verified")), value.TypeBool)
	if verified == value.Bool(true) {
		name = cmp.Or(claims.Text("email"), name)
	}
	groups := p.groupsIn(claims)
	var role authz.Role
	for _, group := range append(slices.Clone(groups), "*") {
		if granted := authz.Role(p.Roles[group]); granted != "" && !role.Includes(granted) {
			role = granted
		}
	}
	if role == "" && claims.Map("_claim_names").Has(cmp.Or(p.GroupsClaim, "groups")) {
		return "", status.Error(codes.PermissionDenied, "you are in too many groups for the provider to list; "+
			"ask an admin to have it send only the groups that are assigned to this application, or its roles")
	}
	return p.Accounts.federate(ctx, token.Issuer+" "+token.Subject, name, role, groups, address)
}

func (p Provider) redeem(ctx context.Context, flow Flow, code string) (*oidc.IDToken, *value.Map, error) {
	ctx, provider, config, err := p.discover(ctx)
	if err != nil {
		return nil, nil, err
	}
	tokens, err := config.Exchange(ctx, code, oauth2.VerifierOption(flow.derive("verifier")))
	if refusal, refused := errors.AsType[*oauth2.RetrieveError](err); refused {
		return nil, nil, status.Errorf(codes.Unauthenticated, "the provider refused the code (%.40s); try again",
			refusal.ErrorCode)
	} else if err != nil {
		return nil, nil, err
	}
	signed, _ := tokens.Extra("id_token").(string)
	token, err := provider.VerifierContext(ctx, &oidc.Config{ClientID: p.ClientID, Now: p.Accounts.trail.Now}).
		Verify(ctx, signed)
	if err == nil && token.Nonce != flow.derive("nonce") {
		err = errors.New("it is for another sign-in")
	}
	if err != nil {
		return nil, nil, status.Errorf(codes.Unauthenticated, "the provider's token is not valid: %.200s", err)
	}
	claims, err := claimsOf(token.Claims)
	if err != nil || provider.UserInfoEndpoint() == "" || p.groupsIn(claims) != nil && claims.Has("email") {
		return token, claims, err
	}
	// A thin token, such as Okta's, leaves the rest to userinfo. If that fails, the token's own claims still decide.
	info, err := provider.UserInfo(ctx, oauth2.StaticTokenSource(tokens))
	if err != nil || info.Subject != token.Subject {
		return token, claims, nil //nolint:nilerr // Without groups, the sign-in gets the least role or none.
	}
	more, err := claimsOf(info.Claims)
	if err != nil {
		return nil, nil, err
	}
	// Each one's word on an address holds only for its own address.
	if !claims.Has("email") {
		claims.Delete("email_verified")
	} else if claims.Text("email") != more.Text("email") {
		more.Delete("email_verified")
	}
	return token, more.Update(claims), nil
}

func claimsOf(decode func(into any) error) (*value.Map, error) {
	var raw json.RawMessage
	if err := decode(&raw); err != nil {
		return nil, err
	}
	parsed, err := value.ParseJSON(raw)
	claims, _ := parsed.(*value.Map)
	return claims, err
}

func (p Provider) groupsIn(claims *value.Map) (groups []string) {
	// A claim's own name may be a URL, with dots in it.
	listed, found := claims.Get(p.GroupsClaim)
	if !found {
		listed, found = value.Dig(claims, cmp.Or(p.GroupsClaim, "groups"))
	}
	if found {
		value.EachScalar(listed, func(group string) { groups = append(groups, group) })
	}
	return groups
}

// federate goes by the identity. The name only labels a new account, and never leads to one that exists.
func (p *Service) federate(
	ctx context.Context, identity, name string, role authz.Role, groups []string, address string,
) (session string, err error) {
	if role == "" {
		_, err := p.store.DB.ExecContext(ctx,
			`DELETE FROM sessions WHERE user_name IN (SELECT name FROM users WHERE identity = $1)`, identity)
		return "", cmp.Or(err,
			status.Error(codes.PermissionDenied, "none of your groups has a role here; ask an admin"))
	}
	err = p.store.Tx(ctx, func(tx *sql.Tx) error {
		taken, err := nameTaken(ctx, tx, name)
		if err != nil {
			return err
		}
		if isFederatedName(name) && !taken {
			_, err := tx.ExecContext(ctx,
				`INSERT INTO users (name, role, password_hash, identity, created_at) VALUES ($1, $2, '', $3, $4) ON CONFLICT DO NOTHING`,
				name, string(role), identity, store.At(p.trail.Now()))
			if err != nil {
				return err
			}
		}
		var disabled bool
		switch err := tx.QueryRowContext(ctx,
			`UPDATE users SET role = $2, user_groups = $3 WHERE identity = $1 RETURNING name, disabled_at IS NOT NULL`,
			identity, string(role), store.JSON(&groups)).Scan(&name, &disabled); {
		case errors.Is(err, sql.ErrNoRows):
			return status.Errorf(codes.PermissionDenied,
				"the name %.128q belongs to another account, or cannot name one; ask an admin", name)
		case err != nil:
			return err
		case disabled:
			return status.Error(codes.PermissionDenied, "your account has been disabled; ask an admin")
		}
		session, err = p.begin(ctx, tx, name, address, "OpenID Connect, role "+string(role))
		return err
	})
	return session, err
}
