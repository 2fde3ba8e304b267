package server

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"mime/multipart"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/musterfleet/muster/controlplane/internal/server/authz"
	"github.com/musterfleet/muster/controlplane/internal/server/console"
	"github.com/musterfleet/muster/controlplane/internal/server/store/storetest"
	"github.com/musterfleet/muster/proto/enrolment"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

func TestEveryRouteWithEveryKindOfVisitor(t *testing.T) {
	r := newRig(t)
	r.furnish(&apiv1.Rollout{})
	stranger := r.visitor()
	viewer := r.signedIn("vera", "viewer")
	operator := r.signedIn("olga", "operator")
	admin := r.signedIn("ada", "admin")
	forger := *admin
	forger.csrf = viewer.csrf
	elsewhere := *admin
	elsewhere.header = http.Header{"Sec-Fetch-Site": {"cross-site"}}
	before := r.state()
	for _, route := range console.Routes() {
		method, pattern, _ := strings.Cut(route.Pattern, " ")
		path := regexp.MustCompile(`\{\w+\}`).ReplaceAllString(strings.TrimSuffix(pattern, "{$}"), "one")
		if route.Least == "" || pattern == "/" {
			continue
		}
		if method == http.MethodGet {
			stranger.get(path).want(t, http.StatusSeeOther, "Location:[/sign-in")
			for role, v := range map[authz.Role]*visitor{authz.Viewer: viewer, authz.Operator: operator, authz.Admin: admin} {
				page := v.get(path)
				if !role.Includes(route.Least) {
					page.want(t, http.StatusForbidden, "needs the role")
				} else {
					page.want(t, http.StatusOK, "default-src 'none'; script-src 'self'; style-src 'self'", "no-store")
					if strings.Contains(page.body, "a-stored-token") ||
						regexp.MustCompile(`(src|href)="(https?:)?//|<script>|<style| style=| on\w+=`).
							MatchString(page.body) {
						t.Errorf("%s holds a secret, or something inline or from elsewhere:\n%s", path, page.body)
					}
				}
			}
			continue
		}
		fields := []string{
			"name",
			"two",
			"role",
			"admin",
			"password",
			password + "!",
			"present",
			password,
			"again",
			password + "!",
			"reason",
			"x",
			"lifetime",
			"1h",
		}
		stranger.post(path, fields...).want(t, http.StatusUnauthorized)
		forger.post(path, fields...).want(t, http.StatusForbidden, "from another site")
		elsewhere.post(path, fields...).want(t, http.StatusForbidden, "from another site")
		if pattern != "/sign-out" && pattern != "/account" {
			viewer.post(path, fields...).want(t, http.StatusForbidden, "needs the role")
		}
		if route.Least == authz.Admin {
			operator.post(path, fields...).want(t, http.StatusForbidden, "needs the role admin")
		}
	}
	viewer.post("/hooks/one").want(t, http.StatusUnauthorized)
	wantEqual(t, "the server's state", r.state(), before)
	admin.get("/nowhere").want(t, http.StatusNotFound, "no such page")
	admin.get("/rollouts/one/log?q=%ff").want(t, http.StatusNotFound)
	admin.post("/new/group", "name", "big", "description", strings.Repeat("x", 4<<20)).
		want(t, http.StatusBadRequest, "larger than the limit of 4 MiB")
}

func TestFormsKeepWhatTheyShowAndSendNoSecretBack(t *testing.T) {
	r := newRig(t)
	r.furnish(&apiv1.Rollout{})
	admin := r.signedIn("ada", "admin")
	refused := admin.post("/new/group", "name", "one", "variable", "token", "kind", "secret", "value", "typed-token")
	refused.want(t, http.StatusConflict, "name is taken", "Type each new secret again")
	admin.post("/templates/one/edit", "project", "one", "playbook", "site.yml", "soak", "soon").
		want(t, http.StatusBadRequest, "“Soak”: it must be a length of time", `value="soon"`)
	admin.post("/templates/one/edit", "project", "one", "playbook", "site.yml", "waves", "1, 50%", "soak", "1h", "gates", "up > 0\r\nerrors < 1",
		"variable", "pin", "kind", "secret", "required", "true", "min", "20", "variable", "", "kind", "text", "required", "true", "min", "",
		"launchers", "user:one").
		want(t, http.StatusSeeOther)
	admin.get("/templates/one/edit").
		want(t, http.StatusOK, `value="1, 50%"`, `value="1h"`, "up &gt; 0\nerrors &lt; 1", `value="pin"`, "user:one")
	short := admin.post("/templates/one/launch", "answer.pin", "typed-token")
	short.want(t, http.StatusBadRequest, "This must have at least 20 characters")
	if strings.Contains(refused.body+short.body, "typed-token") {
		t.Error("a refused form came back with its secret")
	}
	r.signedIn("olga", "operator").
		post("/templates/one/launch").
		want(t, http.StatusForbidden, "not one of the launchers")
}

func TestTheFormKeepsEveryRuleOfSafety(t *testing.T) {
	r := newRig(t)
	r.furnish(&apiv1.Rollout{})
	admin := r.signedIn("ada", "admin")
	save := func(fields ...string) reply {
		return admin.post(
			"/templates/one/edit",
			append([]string{"project", "one", "playbook", "site.yml"}, fields...)...)
	}
	save("windows", "weekdays").want(t, http.StatusBadRequest, "is not a window")
	save("spread", "zone", "by", "region", "max_per", "rack=1, zone=10", "windows",
		"Mon 09:00-17:00 UTC\r\n22:00-02:00", "task_timeout", "5m", "wave_timeout", "2h", "stall_after", "3m",
		"supersede", "true").want(t, http.StatusSeeOther)
	admin.get("/templates/one/edit").want(t, http.StatusOK,
		`value="zone"`, `value="region"`, `value="rack=1, zone=10"`, "Mon 09:00-17:00 UTC\n22:00-02:00", `value="5m"`, `value="2h"`, `value="3m"`)
	admin.get("/templates/one").want(t, http.StatusOK, "are cancelled")
}

func TestAProjectIsUploadedFromAForm(t *testing.T) {
	admin := newRig(t).signedIn("ada", "admin")
	upload := func(archive []byte) int {
		var body bytes.Buffer
		form := multipart.NewWriter(&body)
		must(must(form.CreateFormFile("archive", "site.tar.gz")).Write(archive))
		wantError(
			t,
			errors.Join(form.WriteField("csrf", admin.csrf), form.WriteField("name", "site"),
				form.WriteField("source", "upload"), form.Close()),
			"",
		)
		response, err := admin.client.Post(admin.URL()+"/new/project", form.FormDataContentType(), &body)
		wantError(t, err, "")
		defer response.Body.Close()
		return response.StatusCode
	}
	wantEqual(t, "a file that is no archive", upload([]byte("- hosts: all")), http.StatusBadRequest)
	whole := admin.archiveOf("site.yml")
	wantEqual(t, "an archive that is cut short", upload(whole[:len(whole)-12]), http.StatusBadRequest)
	wantEqual(t, "an archive of nothing", upload(admin.archiveOf()), http.StatusBadRequest)
	wantEqual(t, "an archive", upload(whole), http.StatusSeeOther)
	admin.get("/projects").want(t, http.StatusOK, "Uploaded")
}

func TestBrowsersAloneAreShownTheWebCertificate(t *testing.T) {
	other := httptest.NewTLSServer(nil)
	other.Close()
	own := other.TLS.Certificates[0]
	dir := t.TempDir()
	key := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(own.PrivateKey))})
	wantError(
		t,
		errors.Join(enrolment.WriteCertificate(dir+"/crt", own.Certificate[0]),
			enrolment.WritePrivate(dir+"/key", key)),
		"",
	)
	r := newRig(t, func(c *Config) {
		c.WebCertificate = dir + "/crt"
		c.WebKey = dir + "/key"
	})
	v := r.visitor()
	transport := v.client.Transport.(*http.Transport)
	transport.TLSClientConfig.RootCAs = x509.NewCertPool()
	transport.TLSClientConfig.RootCAs.AddCert(other.Certificate())
	v.get("/sign-in").want(t, http.StatusOK)
	r.enrol("web1")
}

func TestAServerNeedsTheKeyOfItsSecrets(t *testing.T) {
	storetest.OnlySQLite(t)
	r := newRig(t)
	r.furnish(&apiv1.Rollout{})
	must(r.definitions().RotateKey(t.Context(), &apiv1.RotateKeyRequest{}))
	backup := filepath.Join(t.TempDir(), "backup")
	wantError(t, Backup(t.Context(), r.Config, backup), "")
	r.restart(backup)
	r.stop()
	wantError(t, os.Remove(must(filepath.Glob(r.Store.KeyPath("secrets-*")))[0]), "")
	wantError(t, second(Open(t.Context(), r.Config)), "the stored secrets need that key")
}

func TestGateValuesArePlottedAgainstTheThreshold(t *testing.T) {
	r := newRig(t)
	r.furnish(&apiv1.Rollout{
		Policy: &apiv1.RolloutPolicy{Gates: []*apiv1.Gate{{Query: "errors", Comparison: "<", Threshold: 2}}},
		Waves:  []*apiv1.Wave{{State: apiv1.WaveState_WAVE_STATE_SOAKING, Gates: []*apiv1.GateStatus{{}}}},
	})
	for i, sample := range []*apiv1.GateSample{
		{Passed: true, Values: []*apiv1.GateValue{{Value: 0}, {Value: 1}}}, {Values: []*apiv1.GateValue{{Value: 3}, {Value: 0}}}, {Error: "<no answer>"},
	} {
		must(r.Store.DB.Exec(`INSERT INTO gate_samples (rollout_id, wave, at, sample) VALUES ('one', 0, $1, $2)`, i,
			must(proto.Marshal(sample))))
	}
	r.signedIn("vera", "viewer").
		get("/rollouts/one").
		want(t, http.StatusOK, `class="threshold" x1="0" x2="100%" y1="50.0%"`,
			`class="good" cx="18.0%" cy="86.0%"`, `class="bad" cx="50.0%" cy="14.0%"`, `class="idle" cx="82.0%" cy="95%"`, "&lt;no answer&gt;")
}

func TestAComparisonPlotsBothGroups(t *testing.T) {
	r := newRig(t)
	tolerance := &apiv1.GateTolerance{Direction: apiv1.GateDirection_GATE_DIRECTION_RISE, LeastEffect: 25}
	sample := &apiv1.GateSample{Comparison: &apiv1.GateComparison{
		Verdict: apiv1.GateVerdict_GATE_VERDICT_INCONCLUSIVE, Summary: "too little data",
		Wave: []float32{1, 1, 2, 2}, Control: []float32{1, 1, 1, 1}, PointsBefore: 2,
	}}
	r.furnish(&apiv1.Rollout{
		Policy: &apiv1.RolloutPolicy{Gates: []*apiv1.Gate{{Query: "errors", Tolerance: tolerance}}},
		Waves: []*apiv1.Wave{
			{State: apiv1.WaveState_WAVE_STATE_SOAKING, Gates: []*apiv1.GateStatus{{Last: sample}}},
		},
		GateWarnings: []string{"the gate cannot see <db1>"},
	})
	const insert = `INSERT INTO gate_samples (rollout_id, wave, at, sample) VALUES ('one', 0, 0, $1)`
	must(r.Store.DB.Exec(insert, must(proto.Marshal(sample))))
	r.signedIn("vera", "viewer").get("/rollouts/one").want(t, http.StatusOK,
		"errors must not rise by 25%", "inconclusive", "too little data", "cannot see &lt;db1&gt;",
		`class="group changed" x1="62.0%" y1="14.0%" x2="86.0%" y2="14.0%"`,
		`class="group control" x1="62.0%" y1="50.0%" x2="86.0%" y2="50.0%"`)
}

func TestLogPagesCoverTheLogFromEitherEnd(t *testing.T) {
	r := newRig(t)
	r.furnish(&apiv1.Rollout{})
	must(r.Store.DB.Exec(`
		WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 60000)
		INSERT INTO rollout_log SELECT 'one', i, 0, 0, 'h', 't', CASE WHEN i % 10000 = 1 THEN '100% Sure' ELSE '100 sure' END, '', NULL FROM n`))
	api := apiv1.NewRolloutServiceClient(r.dial(r.admin))
	for _, backward := range []bool{false, true} {
		request := &apiv1.ListRolloutLogRequest{
			Read:     &apiv1.ReadRolloutLogRequest{Id: "one", Search: "0% s"},
			Backward: backward,
			PageSize: 4,
		}
		found := uint64(0)
		for more := true; more; {
			page := must(api.ListRolloutLog(t.Context(), request))
			for _, entry := range page.GetEntries() {
				found += entry.GetSequence()
			}
			if backward {
				request.Before = page.GetAfter() + 1
				more = page.GetAfter() > 0
			} else {
				request.Read.After = page.GetBefore() - 1
				more = page.GetBefore() <= page.GetLength()
			}
		}
		wantEqual(t, "the sum of the entries found", found, 150006)
	}
}

func TestSessionsEndAndSignInIsLimited(t *testing.T) {
	r := newRig(t)
	r.visitor().get("/sign-in").want(t, http.StatusOK, "muster user create")
	olga := r.signedIn("olga", "operator")
	stranger := r.visitor()
	for next, want := range map[string]string{"/fleet?q=a": "/fleet?q=a", "//example.com": "/", `/\example.com`: "/", "https://example.com": "/"} {
		r.visitor().post("/sign-in?next="+url.QueryEscape(next), "name", "Olga", "password", password).
			want(t, http.StatusSeeOther, "Location:["+want+"]", "__Host-muster-session=", "HttpOnly; Secure; SameSite=Lax")
	}
	for range 5 {
		stranger.post("/sign-in", "name", "olga", "password", "a wrong guess").
			want(t, http.StatusUnauthorized, "the name or the password is wrong")
	}
	stranger.post("/sign-in", "name", "olga", "password", password).want(t, http.StatusTooManyRequests)
	r.restart(r.Data)
	stranger.post("/sign-in", "name", "olga", "password", password).want(t, http.StatusTooManyRequests)
	r.advance(5 * time.Minute)
	stranger.post("/sign-in", "name", "olga", "password", password).want(t, http.StatusSeeOther)

	olga.post("/account", "present", "a wrong guess", "password", "a new password", "again", "a new password").
		want(t, http.StatusBadRequest, "present password is wrong")
	olga.post("/account", "present", password, "password", "a new password", "again", "a new password").
		want(t, http.StatusSeeOther)
	stranger.get("/").want(t, http.StatusSeeOther)
	olga.post("/sign-in", "name", "olga", "password", "a new password").want(t, http.StatusSeeOther)
	must(r.users().UpdateUser(t.Context(), &apiv1.UpdateUserRequest{Name: "olga", Role: "admin"}))
	olga.get("/audit").want(t, http.StatusOK, "user.wrong-password", "user.sign-in")
	r.advance(12 * time.Hour)
	olga.get("/").want(t, http.StatusSeeOther)

	vera := r.signedIn("vera", "viewer")
	ada := r.signedIn("ada", "admin")
	ada.post("/people/vera", "disabled", "true").want(t, http.StatusSeeOther)
	vera.get("/").want(t, http.StatusSeeOther)
	vera.post("/sign-in", "name", "vera", "password", password).want(t, http.StatusUnauthorized)
	site := must(url.Parse(r.URL()))
	kept := ada.client.Jar.Cookies(site)
	ada.post("/sign-out").want(t, http.StatusSeeOther)
	ada.client.Jar.SetCookies(site, kept)
	ada.get("/").want(t, http.StatusSeeOther)
}

func TestAStalePageNeitherLiftsNorReplacesAFreeze(t *testing.T) {
	r := newRig(t)
	ada, bob := r.signedIn("ada", "admin"), r.signedIn("bob", "admin")
	version := func() string {
		return regexp.MustCompile(`name="version" value="(\w+)"`).FindStringSubmatch(ada.get("/rollouts").body)[1]
	}
	ada.post("/freeze", "reason", "the holidays").want(t, http.StatusSeeOther)
	seen := version()
	bob.post("/freeze", "reason", "an outage").want(t, http.StatusConflict, "the holidays")
	bob.post("/freeze/lift", "version", seen).want(t, http.StatusSeeOther)
	bob.post("/freeze", "reason", "an outage").want(t, http.StatusSeeOther)
	ada.post("/freeze/lift", "version", seen).want(t, http.StatusConflict, "an outage")
	ada.post("/freeze/lift", "version", version()).want(t, http.StatusSeeOther)
	ada.get("/audit?actor=bob").want(t, http.StatusOK, "freeze.lift")
}
