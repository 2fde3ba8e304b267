package server

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"sync"
	"testing"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/coreos/go-oidc/v3/oidc/oidctest"
	"golang.org/x/oauth2"

	"github.com/musterfleet/muster/controlplane/internal/server/accounts"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

// provider is an OpenID Connect provider on loopback, which signs in whomever the test names.
type provider struct {
	*httptest.Server
	// grants holds a grant under each code that has not been used.
	grants sync.Map
	// answers holds the status with which a path fails.
	answers sync.Map
}

const graphPath = "/v1.0/me/getMemberGroups"

type grant struct {
	asked  url.Values
	claims map[string]any
	key    crypto.Signer
}

func newKey() *ecdsa.PrivateKey { return must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)) }

func startProvider(t *testing.T, key *ecdsa.PrivateKey) *provider {
	p := &provider{}
	routes := http.NewServeMux()
	discovery := &oidctest.Server{
		PublicKeys: []oidctest.PublicKey{{PublicKey: key.Public(), KeyID: "key", Algorithm: oidc.ES256}},
		Algorithms: []string{oidc.ES256},
	}
	routes.Handle("/", discovery)
	routes.HandleFunc("GET /.well-known/openid-configuration", func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(map[string]any{
			"issuer": p.URL, "authorization_endpoint": p.URL + "/auth", "token_endpoint": p.URL + "/token",
			"jwks_uri": p.URL + "/keys", "userinfo_endpoint": p.URL + "/userinfo",
			"msgraph_host":                          p.Listener.Addr().String(),
			"id_token_signing_alg_values_supported": []string{oidc.ES256},
		})
	})
	routes.HandleFunc("GET /userinfo", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write([]byte(`{"sub": "thin", "email": "o'neill@example.com", "email_verified": true, "groups": ["ops"]}`))
	})
	routes.HandleFunc("POST "+graphPath, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer access" {
			w.WriteHeader(http.StatusUnauthorized)
		}
		_, _ = w.Write([]byte(`{"value": ["sales", "ops"]}`))
	})
	routes.HandleFunc("POST /token", func(w http.ResponseWriter, r *http.Request) {
		found, _ := p.grants.LoadAndDelete(r.FormValue("code"))
		g, _ := found.(grant)
		w.Header().Set("Content-Type", "application/json")
		_, secret, _ := r.BasicAuth()
		if secret != "client-secret" ||
			oauth2.S256ChallengeFromVerifier(r.FormValue("code_verifier")) != g.asked.Get("code_challenge") {
			w.WriteHeader(http.StatusBadRequest)
			_, _ = w.Write([]byte(`{"error": "invalid_grant"}`))
			return
		}
		claims := map[string]any{
			"iss":   p.URL,
			"aud":   "muster",
			"exp":   time.Now().Add(time.Hour).Unix(),
			"nonce": g.asked.Get("nonce"),
		}
		maps.Copy(claims, g.claims)
		_ = json.NewEncoder(w).Encode(map[string]string{
			"access_token": "access",
			"token_type":   "Bearer",
			"id_token":     oidctest.SignIDToken(g.key, "key", oidc.ES256, string(must(json.Marshal(claims)))),
		})
	})
	p.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if code, fails := p.answers.Load(r.URL.Path); fails {
			w.WriteHeader(code.(int))
		} else {
			routes.ServeHTTP(w, r)
		}
	}))
	discovery.SetIssuer(p.URL)
	t.Cleanup(p.Close)
	return p
}

// callback begins a sign-in, and returns where the provider sends the visitor back to.
func (p *provider) callback(v *visitor, key crypto.Signer, claims map[string]any) string {
	asked := must(url.Parse(v.get("/oidc/begin?next=/fleet").header.Get("Location"))).Query()
	code := rand.Text()
	p.grants.Store(code, grant{asked, claims, key})
	return asked.Get("redirect_uri") + "?" + url.Values{"code": {code}, "state": {asked.Get("state")}}.Encode()
}

func TestSigningInThroughOpenIDConnect(t *testing.T) {
	key := newKey()
	p := startProvider(t, key)
	r := newRig(t, func(c *Config) {
		c.OIDC = accounts.OIDC{
			Issuer:       p.URL,
			ClientID:     "muster",
			ClientSecret: "client-secret",
			GroupsClaim:  "groups",
			Roles:        map[string]string{"staff": "viewer", "ops": "operator"},
		}
	})
	r.furnish(&apiv1.Rollout{})
	r.signedIn("ada", "admin").
		post("/templates/one/edit", "project", "one", "playbook", "site.yml", "launchers", "group:payments").
		want(t, http.StatusSeeOther)
	claims := func(more map[string]any) map[string]any {
		all := map[string]any{
			"sub":            "1",
			"email":          "olga@example.com",
			"email_verified": true,
			"groups":         []string{"ops", "staff"},
		}
		maps.Copy(all, more)
		return all
	}
	v := r.visitor()
	signIn := func(more map[string]any) reply { return v.get(p.callback(v, key, claims(more))) }

	v.get(p.callback(v, newKey(), claims(nil))).want(t, http.StatusUnauthorized, "not valid")
	r.visitor().get(p.callback(v, key, claims(nil))).want(t, http.StatusUnauthorized, "another browser")
	for _, wrong := range []map[string]any{{"aud": "another"}, {"iss": "https://example.com"}, {"exp": 1}, {"nonce": "another"}} {
		signIn(wrong).want(t, http.StatusUnauthorized, "not valid")
	}
	signIn(map[string]any{"groups": []string{"sales"}}).want(t, http.StatusForbidden, "none of your groups")
	signIn(
		map[string]any{"email_verified": false, "preferred_username": "Ada"}).want(t, http.StatusForbidden, "belongs to another account")
	v.get("/").want(t, http.StatusSeeOther)

	signIn(nil).want(t, http.StatusSeeOther, "Location:[/fleet]")
	v.get("/account").want(t, http.StatusOK, "user:olga@example.com", "operator")
	v.get("/templates/one/launch").want(t, http.StatusForbidden, "not one of the launchers")
	signIn(
		map[string]any{"email": "renamed@example.com", "groups": []string{"ops", "payments"}}).want(t, http.StatusSeeOther)
	v.get("/templates/one/launch").want(t, http.StatusOK, "olga@example.com")
	v.post("/sign-in", "name", "olga@example.com", "password", "").want(t, http.StatusUnauthorized)

	must(r.users().UpdateUser(t.Context(), &apiv1.UpdateUserRequest{Name: "olga@example.com", Disabled: new(true)}))
	signIn(nil).want(t, http.StatusForbidden, "disabled")
	v.get("/").want(t, http.StatusSeeOther)

	// What the token lacks comes from userinfo, if that speaks of the same person.
	v.get(p.callback(v, key, map[string]any{"sub": "other"})).want(t, http.StatusForbidden, "none of your groups")
	v.get(p.callback(v, key, map[string]any{"sub": "thin"})).want(t, http.StatusSeeOther)
	v.get("/account").want(t, http.StatusOK, "o&#39;neill@example.com", "operator")
}

func rigWithProvider(t *testing.T, p *provider, claim string, roles map[string]string) *rig {
	return newRig(t, func(c *Config) {
		c.OIDC = accounts.OIDC{
			Issuer: p.URL, ClientID: "muster", ClientSecret: "client-secret", GroupsClaim: claim, Roles: roles,
		}
	})
}

func TestAProvidersTroubleIsToldTrulyAndChangesNoRole(t *testing.T) {
	key := newKey()
	p := startProvider(t, key)
	r := rigWithProvider(t, p, "groups", map[string]string{"*": "viewer", "ops": "operator"})
	overflowing := map[string]any{
		"sub": "many", "preferred_username": "many", "_claim_names": map[string]string{"groups": "src1"},
		"_claim_sources": map[string]map[string]string{"src1": {"endpoint": p.URL + "/retired"}},
	}
	signedIn := r.visitor()
	signedIn.get(p.callback(signedIn, key, overflowing)).want(t, http.StatusSeeOther)

	v := r.visitor()
	failing := func(path string, code int) reply {
		callback := p.callback(v, key, overflowing)
		p.answers.Store(path, code)
		defer p.answers.Delete(path)
		return v.get(callback)
	}
	for _, path := range []string{"/.well-known/openid-configuration", "/token", "/keys", "/userinfo", graphPath} {
		failing(path, http.StatusInternalServerError).want(t, http.StatusServiceUnavailable, "it answered 500")
	}
	failing("/token", http.StatusNotFound).want(t, http.StatusServiceUnavailable, "answered 404, and gave no reason")
	failing(graphPath, http.StatusForbidden).want(t, http.StatusForbidden, "too many groups", "User.Read")
	v.get(p.callback(v, key, nil)+"&error=access_denied").want(t, http.StatusUnauthorized, "refused the sign-in")
	p.Close()
	v.get("/oidc/begin").want(t, http.StatusServiceUnavailable, "could not be reached")
	signedIn.get("/account").want(t, http.StatusOK, "<dd>operator")

	var refusals []string
	for _, entry := range must(r.tokens.ListAudit(t.Context(), &apiv1.ListAuditRequest{})).GetEntries() {
		if entry.GetAction() == "user.sign-in-refused" {
			refusals = append(refusals, entry.GetSubject()+" "+entry.GetAddress()+" "+entry.GetDetail())
		}
	}
	wantEqual(t, "refusals", len(refusals), 8)
	wantEqual(t, "Graph's refusal", refusals[1], "many 127.0.0.1 OpenID Connect: "+
		"you are in too many groups for the provider to list, and Microsoft Graph gave no list (it answered 403)")
}

func TestADomainAtGoogleAdmitsOnlyTheAccountsThatItManages(t *testing.T) {
	key := newKey()
	p := startProvider(t, key)
	v := rigWithProvider(t, p, "hd", map[string]string{"example.com": "viewer"}).visitor()
	// Anybody can open a personal account under such an address, but it has no hd.
	claims := map[string]any{"sub": "1", "email": "olga@example.com", "email_verified": true}
	v.get(p.callback(v, key, claims)).want(t, http.StatusForbidden, "none of your groups")
	claims["hd"] = "example.com.example.org"
	v.get(p.callback(v, key, claims)).want(t, http.StatusForbidden, "none of your groups")
	claims["hd"] = "example.com"
	v.get(p.callback(v, key, claims)).want(t, http.StatusSeeOther)
}

func TestEverybodyAtAPublicProviderGetsNoRole(t *testing.T) {
	for issuer, refused := range map[string]bool{
		"https://accounts.google.com":                      true,
		"https://login.microsoftonline.com/consumers/v2.0": true,
		"https://login.microsoftonline.com/0f0f0f0f/v2.0":  false,
		"https://GitLab.com.:443/":                         true,
		"https://gitlab.company.example":                   false,
	} {
		err := accounts.OIDC{Issuer: issuer, ClientID: "muster", Roles: map[string]string{"*": "viewer"}}.Check()
		if (err != nil) != refused {
			t.Errorf("%s gave %v", issuer, err)
		}
	}
}
