package console

import (
	"bytes"
	"cmp"
	"context"
	"crypto/subtle"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/a-h/templ"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/musterfleet/muster/controlplane/internal/server/accounts"
	"github.com/musterfleet/muster/controlplane/internal/server/authz"
	"github.com/musterfleet/muster/controlplane/internal/server/rollout/snapshot"
)

const (
	sessionCookie = "__Host-muster-session"
	// scriptHeader marks a request of the page's script, which must not be led to the sign-in page.
	scriptHeader   = "X-Muster-Script"
	largestForm    = 4 << 20
	largestSignIn  = 16 << 10
	uploadPatience = 10 * time.Minute
)

var (
	errNoPage    = status.Error(codes.NotFound, "there is no such page")
	errSignedOut = status.Error(codes.Unauthenticated, "you are not signed in")
	errForged    = status.Error(codes.PermissionDenied,
		"the form came from another site, or from an earlier session; reload the page, and try again")
)

func invalid(format string, args ...any) error {
	return status.Errorf(codes.InvalidArgument, format, args...)
}

// visit is one request. Its context carries the caller to the API.
type visit struct {
	*console
	w       http.ResponseWriter
	r       *http.Request
	ctx     context.Context
	query   url.Values
	caller  authz.Caller
	places  accounts.Places
	session string

	status int
	// problem heads the page, and faults stand beside the fields that they name.
	problem string
	faults  map[string]string
	// live asks the page's script to keep it up to date.
	live bool
}

func (v *visit) admit(route Route) error {
	if v.origins.Check(v.r) != nil {
		return errForged
	}
	address, _ := url.QueryUnescape(v.r.URL.RawQuery)
	if !utf8.ValidString(v.r.URL.Path+address) || strings.Contains(v.r.URL.Path+address, "\x00") {
		return errNoPage
	}
	if route.Least == "" {
		return v.readForm(largestSignIn)
	}
	if err := v.identify(); err != nil {
		return err
	}
	var formErr error
	if v.r.Method == http.MethodPost {
		formErr = v.readForm(largestForm)
	}
	if err := v.enterPlace(); err != nil {
		return err
	}
	if err := v.Guard.Authorise(v.ctx, route.Pattern, route.Least); err != nil || v.r.Method != http.MethodPost {
		return err
	}
	if formErr != nil {
		return formErr
	}
	if subtle.ConstantTimeCompare([]byte(v.r.PostForm.Get("csrf")), []byte(v.csrf())) != 1 {
		return errForged
	}
	return nil
}

// identify finds who has signed in, and where they may act.
func (v *visit) identify() error {
	v.session = v.cookie(sessionCookie)
	if v.session == "" {
		return errSignedOut
	}
	caller, err := v.Accounts.Identify(v.ctx, v.session)
	if err != nil || caller.Name == "" {
		return cmp.Or(err, errSignedOut)
	}
	caller.Address = authz.HostOf(v.r.RemoteAddr)
	v.places, err = v.Accounts.PlacesOf(v.ctx, caller)
	if err != nil || len(v.places.All()) == 0 {
		return cmp.Or(err, errSignedOut)
	}
	return nil
}

// readForm keeps an upload in memory, since it may hold secrets.
func (v *visit) readForm(limit int64) (err error) {
	tooLarge := invalid("the form is larger than the limit of %s", sizeText(limit))
	if strings.HasPrefix(v.r.Header.Get("Content-Type"), "multipart/") && v.isAdminAnywhere() {
		tooLarge = invalid("the archive is larger than the limit of %s", sizeText(snapshot.MaxSize))
		limit += snapshot.MaxSize
		_ = http.NewResponseController(v.w).SetReadDeadline(time.Now().Add(uploadPatience))
		v.r.Body = http.MaxBytesReader(v.w, v.r.Body, limit)
		err = v.r.ParseMultipartForm(limit)
	} else {
		v.r.Body = http.MaxBytesReader(v.w, v.r.Body, limit)
		err = v.r.ParseForm()
	}
	if _, large := errors.AsType[*http.MaxBytesError](err); large {
		return tooLarge
	} else if err != nil {
		return invalid("the form could not be read")
	}
	return nil
}

func sizeText(size int64) string {
	if size < 1<<20 {
		return strconv.FormatInt(size>>10, 10) + " KiB"
	}
	return strconv.FormatInt(size>>20, 10) + " MiB"
}

func (v *visit) close() {
	if v.r.MultipartForm != nil {
		_ = v.r.MultipartForm.RemoveAll()
	}
}

func (v *visit) csrf() string { return authz.Hash("csrf " + v.session) }

func (v *visit) is(role authz.Role) bool { return v.caller.Role.Includes(role) }
func (v *visit) isAdmin() bool           { return v.is(authz.Admin) }
func (v *visit) isOperator() bool        { return v.is(authz.Operator) }
func (v *visit) fromScript() bool        { return v.r.Header.Get(scriptHeader) != "" }

func (v *visit) cookie(name string) string {
	if cookie, err := v.r.Cookie(name); err == nil {
		return cookie.Value
	}
	return ""
}

// setCookie removes one that has no value.
func (v *visit) setCookie(name, value string, lifetime time.Duration) {
	if value == "" {
		lifetime = -time.Second
	}
	http.SetCookie(v.w, &http.Cookie{
		Name:     name,
		Value:    value,
		Path:     "/",
		MaxAge:   int(lifetime.Seconds()),
		Secure:   true,
		HttpOnly: true,
		SameSite: http.SameSiteLaxMode,
	})
}

func (v *visit) render(page templ.Component) error {
	body := &bytes.Buffer{}
	if err := page.Render(v.ctx, body); err != nil {
		return err
	}
	if len(v.places.All()) > 1 {
		body = nameTeamInLinks(body, nameOfPlace(v.caller.Team))
	}
	if v.r.Header.Get(scriptHeader) == "refresh" && v.status == http.StatusOK {
		tag := strconv.Quote(authz.Hash(body.String())[:24])
		v.w.Header().Set("ETag", tag)
		if v.r.Header.Get("If-None-Match") == tag {
			v.w.WriteHeader(http.StatusNotModified)
			return nil
		}
	}
	v.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	v.w.WriteHeader(v.status)
	_, _ = body.WriteTo(v.w) // The browser may have gone.
	return nil
}

func (v *visit) redirect(to string) error {
	if v.fromScript() {
		v.w.Header().Set("Location", to)
		v.w.WriteHeader(http.StatusNoContent)
	} else {
		http.Redirect(v.w, v.r, to, http.StatusSeeOther)
	}
	return nil
}

// note makes an error the page's problem, and keeps the server's own faults for its log.
func (v *visit) note(err error) {
	fault, meant := status.FromError(err)
	if !meant {
		v.Log.Error("a page failed", "route", v.r.Pattern, "error", err)
		fault = status.New(codes.Internal, "the server met a fault; its log has the cause")
	}
	v.status = authz.HTTPStatus(fault.Code())
	v.faults = map[string]string{}
	v.live = false
	v.problem, _, _ = strings.Cut(fault.Message(), "; see `muster")
	v.problem = withLabels(v.problem)
	for _, detail := range fault.Details() {
		if bad, ok := detail.(*errdetails.BadRequest); ok {
			v.problem = "the survey is not complete: " + v.problem
			for _, violation := range bad.GetFieldViolations() {
				v.faults[violation.GetField()] = violation.GetDescription()
			}
		}
	}
}

// refuse shows a form again, with what was wrong with it.
func (v *visit) refuse(err error, form templ.Component) error {
	v.note(err)
	return v.render(form)
}

func (v *visit) fail(err error) {
	if errors.Is(err, errSignedOut) && v.r.Method != http.MethodPost && !v.fromScript() {
		_ = v.redirect(link("/sign-in", "next", strings.TrimSuffix(v.r.URL.RequestURI(), "/")))
	} else if err := v.refuse(err, errorPage(v)); err != nil {
		http.Error(v.w, v.problem, v.status)
	}
}

// link adds to a path the pairs of names and values that have a value.
func link(path string, pairs ...string) string { return withQuery(path, url.Values{}, pairs) }

// here is this page's address, with some of its query changed.
func (v *visit) here(pairs ...string) string {
	return withQuery(v.r.URL.EscapedPath(), maps.Clone(v.query), pairs)
}

func withQuery(path string, query url.Values, pairs []string) string {
	for i := 0; i < len(pairs); i += 2 {
		query.Set(pairs[i], pairs[i+1])
	}
	maps.DeleteFunc(query, func(_ string, values []string) bool { return cmp.Or(values...) == "" })
	if len(query) == 0 {
		return path
	}
	return path + "?" + query.Encode()
}

// number reads a count from the query, which is 0 if it is none.
func (v *visit) number(name string) uint64 {
	n, err := strconv.ParseUint(v.query.Get(name), 10, 62)
	if err != nil {
		return 0
	}
	return n
}
