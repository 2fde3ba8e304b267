package console

import (
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/musterfleet/muster/controlplane/internal/server/accounts"
	"github.com/musterfleet/muster/controlplane/internal/server/authz"
)

const (
	flowCookie   = "__Host-muster-oidc"
	flowLifetime = 10 * time.Minute
	// CallbackPath is where an OpenID Connect provider sends people back to.
	CallbackPath = "/oidc/callback"
)

var ownPage = regexp.MustCompile(`^(/[\w%@+-][\w.%@+-]*)+(\?[\w.%=&+~-]*)?$`)

// onward is where a sign-in leads, which is never to another site.
func onward(wanted string) string {
	if ownPage.MatchString(wanted) {
		return wanted
	}
	return "/"
}

func (v *visit) signInForm() error {
	hasAccounts, err := v.Accounts.Any(v.ctx)
	if err != nil {
		return err
	}
	return v.render(signInPage(v, hasAccounts))
}

func (v *visit) signIn() error {
	f := v.form()
	session, err := v.Accounts.SignIn(v.ctx, f.text("name"), f.exact("password"), authz.HostOf(v.r.RemoteAddr))
	return v.enter(session, v.query.Get("next"), err)
}

func (v *visit) enter(session, next string, err error) error {
	if err != nil {
		return v.refuse(err, signInPage(v, true))
	}
	v.setCookie(sessionCookie, session, accounts.SessionLifetime)
	return v.redirect(onward(next))
}

func (v *visit) signOut() error {
	if err := v.Accounts.SignOut(v.ctx, v.session); err != nil {
		return err
	}
	v.setCookie(sessionCookie, "", 0)
	return v.redirect("/sign-in")
}

func (v *visit) provider() accounts.Provider {
	return accounts.Provider{OIDC: v.OIDC, Accounts: v.Accounts, Redirect: v.URL + CallbackPath}
}

func (v *visit) beginOIDC() error {
	if v.OIDC.Issuer == "" {
		return errNoPage
	}
	// The provider sends people back to one name, so that is where the cookie must be.
	if next := v.query.Get("next"); "https://"+v.r.Host != v.URL && !v.query.Has("moved") {
		return v.redirect(link(v.URL+"/oidc/begin", "next", next, "moved", "1"))
	}
	flow := accounts.NewFlow()
	address, err := v.provider().Begin(v.ctx, flow)
	if err != nil {
		return v.refuse(err, signInPage(v, true))
	}
	v.setCookie(flowCookie, string(flow)+"."+url.QueryEscape(onward(v.query.Get("next"))), flowLifetime)
	return v.redirect(address)
}

func (v *visit) finishOIDC() error {
	if v.OIDC.Issuer == "" {
		return errNoPage
	}
	flow, escaped, _ := strings.Cut(v.cookie(flowCookie), ".")
	next, _ := url.QueryUnescape(escaped)
	v.setCookie(flowCookie, "", 0)
	session, err := v.provider().Finish(v.ctx, accounts.Flow(flow), v.query, authz.HostOf(v.r.RemoteAddr))
	return v.enter(session, next, err)
}
