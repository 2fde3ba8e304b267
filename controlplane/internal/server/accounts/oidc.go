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
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode"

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

// personalAccounts is Microsoft's tenant of those that belong to no organisation.
const personalAccounts = "9188040d-6c67-4c5b-b112-36a304b66dad"

// publicIssuers are those at which anybody can open an account.
var publicIssuers = []string{
	"accounts.google.com", "appleid.apple.com", "account.apple.com", "gitlab.com", "codeberg.org", "gitea.com",
	"salsa.debian.org", "www.facebook.com", "www.linkedin.com", "login.salesforce.com", "test.salesforce.com",
	"slack.com", "discord.com", "id.twitch.tv", "orcid.org", "huggingface.co", "www.paypal.com", "www.dropbox.com",
	"api.login.yahoo.com", "login.live.com", "login.microsoftonline.com/common",
	"login.microsoftonline.com/organizations", "login.microsoftonline.com/consumers",
	"login.microsoftonline.com/" + personalAccounts, "sts.windows.net/" + personalAccounts,
}

func isPublic(issuer *url.URL) bool {
	address := strings.ToLower(strings.TrimSuffix(issuer.Hostname(), ".") + issuer.Path + "/")
	within := func(public string) bool { return strings.HasPrefix(address, public+"/") }
	return slices.ContainsFunc(publicIssuers, within)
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

// Begin returns where to send the browser.
func (p Provider) Begin(ctx context.Context, flow Flow) (string, error) {
	_, c, err := p.discover(ctx)
	if err != nil {
		return "", err
	}
	return c.config.AuthCodeURL(flow.derive("state"), oidc.Nonce(flow.derive("nonce")),
		oauth2.S256ChallengeOption(flow.derive("verifier"))), nil
}

// person is what the provider says of somebody.
type person struct {
	identity, name string
	groups         []string
}

// Finish takes the query with which the browser came back, and returns the secret of a new session.
func (p Provider) Finish(ctx context.Context, flow Flow, query url.Values, address string) (session string, err error) {
	defer func() { p.Accounts.count(err) }()
	if flow == "" || subtle.ConstantTimeCompare([]byte(query.Get("state")), []byte(flow.derive("state"))) != 1 {
		return "", status.Error(codes.Unauthenticated,
			"this sign-in took too long, or began in another browser; try again")
	}
	// The limit also bounds what a stranger can add to the audit trail.
	source := []limit{{"oidc " + authz.SourceOf(address).String(), 10 * attemptsPerSource}}
	if err := p.Accounts.store.Tx(ctx, func(tx *sql.Tx) error {
		return p.Accounts.attempt(ctx, tx, source)
	}); err != nil {
		return "", err
	}
	who, err := p.redeem(ctx, flow, query)
	if err == nil {
		session, err = p.Accounts.federate(ctx, who.identity, who.name, p.roleOf(who.groups), who.groups, address)
	}
	if refusal, meant := status.FromError(err); err != nil && meant {
		return "", cmp.Or(p.Accounts.recordRefusal(ctx, who, address, refusal.Message()), err)
	}
	return session, err
}

func (p Provider) roleOf(groups []string) (role authz.Role) {
	for _, group := range append(slices.Clone(groups), "*") {
		if granted := authz.Role(p.Roles[group]); granted != "" && !role.Includes(granted) {
			role = granted
		}
	}
	return role
}

// recordRefusal names the person's own account if they have one, since the provider may since have renamed them.
func (p *Service) recordRefusal(ctx context.Context, who person, address, reason string) error {
	name := who.name
	err := p.store.Reader.QueryRowContext(ctx, `SELECT name FROM users WHERE identity = $1`, who.identity).Scan(&name)
	if err != nil && !errors.Is(err, sql.ErrNoRows) {
		return err
	}
	reason, _, _ = strings.Cut(reason, "; ")
	stranger := authz.WithCaller(ctx, authz.Caller{Address: address})
	return p.trail.Record(stranger, p.store.DB, "user.sign-in-refused", printable(fmt.Sprintf("%.128s", name)),
		printable("OpenID Connect: "+reason))
}

func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

// redeem returns as much of the person as it has learnt, even with an error.
func (p Provider) redeem(ctx context.Context, flow Flow, query url.Values) (person, error) {
	switch refusal := query.Get("error"); {
	case refusal == "server_error" || refusal == "temporarily_unavailable":
		return person{}, status.Errorf(codes.Unavailable, "the sign-in provider is out of order (%s); try again later",
			refusal)
	case query.Has("error"):
		return person{}, status.Errorf(codes.Unauthenticated, "the provider refused the sign-in (%.40s)", refusal)
	}
	ctx, c, err := p.discover(ctx)
	if err != nil {
		return person{}, err
	}
	tokens, err := c.exchange(ctx, flow, query.Get("code"))
	if err != nil {
		return person{}, err
	}
	// The exchange tries two ways to log in, and the first may have met a fault.
	c.outage.Store(nil)
	signed, _ := tokens.Extra("id_token").(string)
	token, err := c.VerifierContext(ctx, &oidc.Config{ClientID: p.ClientID, Now: p.Accounts.trail.Now}).
		Verify(ctx, signed)
	if err == nil && token.Nonce != flow.derive("nonce") {
		err = errors.New("it is for another sign-in")
	}
	if err != nil {
		return person{}, c.failed(codes.Unauthenticated, "the provider's token is not valid: %.200s", err)
	}
	claims, err := claimsOf(token.Claims)
	if err != nil {
		return person{}, err
	}
	if c.UserInfoEndpoint() != "" && (p.groupsIn(claims) == nil || !claims.Has("email")) {
		claims, err = c.completeFromUserInfo(ctx, tokens, claims)
	}
	who := person{identity: token.Issuer + " " + token.Subject, name: nameIn(claims), groups: p.groupsIn(claims)}
	if err == nil && who.groups == nil && claims.Map("_claim_names").Has(cmp.Or(p.GroupsClaim, "groups")) {
		who.groups, err = c.groupsFromGraph(ctx, tokens)
	}
	return who, err
}

func nameIn(claims *value.Map) string {
	name := cmp.Or(claims.Text("preferred_username"), claims.Text("sub"))
	verified, _ := value.Convert(value.Text(claims.Text("email_verified")), value.TypeBool)
	if verified == value.Bool(true) {
		return cmp.Or(claims.Text("email"), name)
	}
	return name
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
	var known string
	err = p.store.Reader.QueryRowContext(ctx, `SELECT name FROM users WHERE identity = $1`, identity).Scan(&known)
	if err != nil && !errors.Is(err, sql.ErrNoRows) {
		return "", err
	}
	inTeams, err := authz.RolesInTeams(ctx, p.store.Reader, known, groups)
	if err != nil {
		return "", err
	}
	if role == "" && len(inTeams) == 0 {
		_, sessionsErr := p.store.DB.ExecContext(ctx, `DELETE FROM sessions WHERE user_name = $1`, known)
		// The schedules that they have saved go by the stored role and groups.
		_, roleErr := p.store.DB.ExecContext(ctx, `UPDATE users SET role = '', user_groups = $2 WHERE name = $1`, known,
			store.JSON(&groups))
		return "", cmp.Or(sessionsErr, roleErr,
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
		session, err = p.begin(ctx, tx, name, address, "OpenID Connect, role "+cmp.Or(string(role), NoRole))
		return err
	})
	return session, err
}
