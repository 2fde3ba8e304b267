// Package forge reads the webhooks of GitHub, GitLab, Gitea and Forgejo.
package forge

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// LargestBody is the most that GitHub sends.
const LargestBody = 25 << 20

// Request is a webhook as it arrived.
type Request struct {
	Header http.Header
	Body   []byte
}

// Sent reports whether a request claims to come from a forge. Gitea and Forgejo send GitHub's headers too.
func Sent(header http.Header) bool { return event(header) != "" }

func event(header http.Header) string {
	for _, name := range []string{"X-Gitea-Event", "X-GitHub-Event", "X-Gitlab-Event"} {
		if event := header.Get(name); event != "" {
			return event
		}
	}
	return ""
}

func (r Request) fromGitLab() bool { return r.Header.Get("X-Gitlab-Event") != "" }

// SignedWith reports whether the sender knows the secret.
func (r Request) SignedWith(secret string) bool {
	if r.fromGitLab() {
		return equal(r.Header.Get("X-Gitlab-Token"), secret) || r.hasStandardSignature(secret)
	}
	given := r.Header.Get("X-Gitea-Signature")
	if given == "" {
		given = strings.TrimPrefix(r.Header.Get("X-Hub-Signature-256"), "sha256=")
	}
	// Of a form, GitHub signs the whole and Gitea only the payload.
	return equal(given, hex.EncodeToString(sum([]byte(secret), r.Body))) ||
		equal(given, hex.EncodeToString(sum([]byte(secret), r.payload())))
}

// hasStandardSignature checks GitLab's signing token, which follows Standard Webhooks.
// Its time does not matter, since no push launches twice.
func (r Request) hasStandardSignature(secret string) bool {
	encoded, isSigningToken := strings.CutPrefix(secret, "whsec_")
	key, err := base64.StdEncoding.DecodeString(encoded)
	if !isSigningToken || err != nil {
		return false
	}
	prefix := r.Header.Get("Webhook-Id") + "." + r.Header.Get("Webhook-Timestamp") + "."
	want := "v1," + base64.StdEncoding.EncodeToString(sum(key, []byte(prefix), r.Body))
	return slices.ContainsFunc(strings.Fields(r.Header.Get("Webhook-Signature")),
		func(given string) bool { return equal(given, want) })
}

func sum(key []byte, parts ...[]byte) []byte {
	mac := hmac.New(sha256.New, key)
	for _, part := range parts {
		mac.Write(part)
	}
	return mac.Sum(nil)
}

// equal compares digests, so that its time does not tell the length of a token.
func equal(given, want string) bool {
	return sha256.Sum256([]byte(given)) == sha256.Sum256([]byte(want))
}

// payload is the JSON, which a forge may be set to wrap in a form.
func (r Request) payload() []byte {
	if !bytes.HasPrefix(r.Body, []byte("payload=")) {
		return r.Body
	}
	form, _ := url.ParseQuery(string(r.Body)) // What cannot be read is no JSON either.
	return []byte(form.Get("payload"))
}

// Identity is the same for each delivery of one event. It leaves out the ids of GitHub and Gitea, which are not
// signed, and which Gitea renews. GitLab's counts, since its payload has no time that tells two like pushes apart.
func (r Request) Identity() string {
	var id string
	switch {
	case r.fromGitLab() && r.Header.Get("Webhook-Id") != "":
		id = r.Header.Get("Webhook-Id")
	case r.fromGitLab():
		id = r.Header.Get("Idempotency-Key")
	}
	return hex.EncodeToString(sum([]byte(id), r.payload()))
}
