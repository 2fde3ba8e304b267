package forge

import (
	"encoding/hex"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strings"
	"testing"
)

func request(body string, headers ...string) Request {
	r := Request{Header: http.Header{}, Body: []byte(body)}
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	return r
}

func TestEachForgesSignature(t *testing.T) {
	// The digests are those of `openssl dgst -sha256 -mac HMAC`.
	const secret, body = "a-secret-that-signs", `{"ref": "a b"}`
	const signingToken = "whsec_MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3ODlhYmNkZWY="
	form := "payload=" + url.QueryEscape(body)
	for name, c := range map[string]struct {
		Request
		secret string
	}{
		"GitHub": {request(body, "X-GitHub-Event", "push", "X-Hub-Signature-256",
			"sha256=36ea2525140364f12c1fbfefca0035f64dc3dbeb4280223887024734c74ef3a4"), secret},
		"GitHub's form": {request(form, "X-GitHub-Event", "push", "X-Hub-Signature-256",
			"sha256=c504e116f4716dd2904023a0c8331d7f7774c5235039317cd807f87c82d04f4e"), secret},
		"Gitea's form": {request(form, "X-Gitea-Event", "push", "X-Gitea-Signature",
			"36ea2525140364f12c1fbfefca0035f64dc3dbeb4280223887024734c74ef3a4"), secret},
		"GitLab's token": {request(body, "X-Gitlab-Event", "Push Hook", "X-Gitlab-Token", secret), secret},
		"GitLab's signature": {request(body, "X-Gitlab-Event", "Push Hook", "Webhook-Id", "7", "Webhook-Timestamp", "1",
			"Webhook-Signature", "v2,other v1,FoFXw7xpnoIMqv6uVYltXbo9WIZ1RduDXmd48dkXh7I="), signingToken},
	} {
		if !Sent(c.Header) || !c.SignedWith(c.secret) || c.SignedWith(c.secret+"AAAA") {
			t.Errorf("%s is not told from a forgery", name)
		}
		c.Body = append(c.Body, 'x')
		if c.SignedWith(c.secret) != (name == "GitLab's token") {
			t.Errorf("%s with another body", name)
		}
	}
	for _, header := range []string{"X-GitHub-Event", "X-Gitea-Event", "X-Gitlab-Event"} {
		if request(body, header, "push").SignedWith(secret) {
			t.Errorf("%s needs no signature", header)
		}
	}
}

func pushTo(ref, before, after string) string {
	return fmt.Sprintf(`{"ref": %q, "before": %q, "after": %q,
		"repository": {"default_branch": "trunk", "html_url": "https://git.example.com/sub/Ops/site"}}`, ref, before, after)
}

func TestOnlyAPushToTheProjectsRefCounts(t *testing.T) {
	const own = "git@git.example.com:ops/site.git"
	trunk := pushTo("refs/heads/trunk", "a1", "b2")
	for _, c := range []struct{ event, body, address, ref, want string }{
		{"push", trunk, own, "", ""},
		{"push", trunk, "https://git.example.com/sub/ops/site/", "trunk", ""},
		{"push", "payload=" + url.QueryEscape(trunk), "/srv/mirror.git", "refs/heads/trunk", ""},
		{"push", pushTo("refs/tags/live", "0000", "b2"), own, "live", ""},
		{"Push Hook", `{"ref": "refs/heads/x", "after": "b2", "project": {"default_branch": "x"}}`, "", "", ""},
		{"ping", trunk, own, "", "not a push"},
		{"System Hook", `{"event_name": "user_create"}`, own, "", "not a push"},
		{"push", trunk, own, "main", "follows main"},
		{"push", trunk, own, "b2", "follows b2"},
		{"push", pushTo("refs/tags/trunk", "a1", "b2"), own, "", "follows refs/heads/trunk"},
		{"push", pushTo("refs/heads/old/trunk", "a1", "b2"), own, "trunk", "follows trunk"},
		{"push", trunk, "ssh://git@git.example.com:2222/ops/other.git", "", "another repository"},
		{"push", trunk, "git@git.example.com:ps/site.git", "", "another repository"},
		{"push", pushTo("refs/heads/trunk", "a1", strings.Repeat("0", 64)), own, "", "was deleted"},
		{"push", pushTo("refs/heads/trunk", "b2", "b2"), own, "", "a test"},
	} {
		err := request(c.body, "X-GitHub-Event", c.event).Moves(c.address, c.ref)
		reason, _ := errors.AsType[Ignored](err)
		if (err == nil) != (c.want == "") || !strings.Contains(string(reason), c.want) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
	err := request("[", "X-GitHub-Event", "push").Moves(own, "")
	if _, isIgnored := errors.AsType[Ignored](err); err == nil || isIgnored {
		t.Errorf("a broken body gave %v", err)
	}
}

func TestARedeliveryHasTheIdentityOfItsEvent(t *testing.T) {
	gitea := func(body, id string) string {
		return request(body, "X-Gitea-Event", "push", "X-Gitea-Delivery", id, "Webhook-Id", id).Identity()
	}
	gitLab := func(id string) string {
		return request("{}", "X-Gitlab-Event", "Push Hook", "Idempotency-Key", id).Identity()
	}
	if gitea("{}", "1") != gitea("payload=%7B%7D", "2") || gitea("{}", "1") == gitea("[]", "1") ||
		gitLab("1") == gitLab("2") {
		t.Error("events are mixed up")
	}
}

// checkDamaged holds for any body: only the one that was signed passes, and nothing panics.
func checkDamaged(t *testing.T, signed, body string) {
	t.Helper()
	r := request(body, "X-GitHub-Event", "push", "X-Hub-Signature-256",
		"sha256="+hex.EncodeToString(sum([]byte("key"), []byte(signed))))
	if r.SignedWith("key") != (string(r.payload()) == signed) {
		t.Errorf("%q passed for %q", body, signed)
	}
	_ = r.Moves(body, "")
}

func TestNoDamagedPushPassesForSigned(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	signed := pushTo("refs/heads/trunk", "a1", "b2")
	for range 2000 {
		body := []byte(signed)
		body[random.IntN(len(body))] = byte(random.Uint32())
		checkDamaged(t, signed, string(body))
	}
}

func FuzzRequest(f *testing.F) {
	signed := pushTo("refs/heads/trunk", "a1", "b2")
	f.Add(signed)
	f.Add("payload=" + url.QueryEscape(signed))
	f.Fuzz(func(t *testing.T, body string) { checkDamaged(t, signed, body) })
}
