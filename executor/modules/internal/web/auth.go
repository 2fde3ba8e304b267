package web

import (
	"cmp"
	"context"
	"crypto/md5"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"hash"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strings"

	"github.com/musterfleet/muster/proto/httpauth"
	"github.com/musterfleet/muster/proto/module"
)

// adoptCredentials settles the user and password, and takes them out of target.
func (r *Request) adoptCredentials(node *module.Node, target *url.URL) {
	r.Header = r.Header.Clone()
	if r.Header == nil {
		r.Header = http.Header{}
	}
	if r.Username == "" && target.User != nil {
		r.Username = target.User.Username()
		r.Password, _ = target.User.Password()
	}
	target.User = nil
	if r.Username == "" && r.UseNetrc && r.Header.Get("Authorization") == "" {
		path, _ := node.LookupEnv("NETRC")
		text, _ := os.ReadFile(cmp.Or(path, node.ExpandPath("~/.netrc"))) // Most users have none.
		r.Username, r.Password = httpauth.NetrcLogin(string(text), target.Hostname())
		r.ForceBasicAuth = true
	}
	if r.ForceBasicAuth && r.Username != "" {
		r.Header.Set("Authorization", r.basic())
		r.Username, r.Password = "", ""
	}
}

func (r *Request) basic() string {
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(r.Username+":"+r.Password))
}

// authenticated sends the request, and once more if the server asks for credentials that there are.
func (x *exchange) authenticated(ctx context.Context, target *url.URL) (*http.Response, error) {
	answer, err := x.send(ctx, target, "")
	if err != nil || answer.StatusCode != http.StatusUnauthorized || x.Username == "" {
		return answer, err
	}
	for _, challenge := range answer.Header.Values("WWW-Authenticate") {
		var authorization string
		switch lower := strings.ToLower(challenge); {
		case strings.HasPrefix(lower, "digest "):
			authorization = x.digest(challenge, target)
		case strings.Contains(lower, "basic"):
			authorization = x.basic()
		}
		if authorization != "" {
			_ = answer.Body.Close()
			return x.send(ctx, target, authorization)
		}
	}
	return answer, nil
}

var challengeParameter = regexp.MustCompile(`(\w+)=(?:"([^"]*)"|([^\s,]*))`)

// digest answers a challenge of RFC 7616, or returns "" for an unknown algorithm.
func (x *exchange) digest(challenge string, target *url.URL) string {
	asked := map[string]string{}
	for _, match := range challengeParameter.FindAllStringSubmatch(challenge, -1) {
		asked[strings.ToLower(match[1])] = match[2] + match[3]
	}
	algorithm := strings.ToUpper(cmp.Or(asked["algorithm"], "MD5"))
	newHash, known := map[string]func() hash.Hash{"MD5": md5.New, "SHA-256": sha256.New}[algorithm]
	if !known {
		return ""
	}
	sum := func(parts ...string) string {
		digest := newHash()
		digest.Write([]byte(strings.Join(parts, ":")))
		return hex.EncodeToString(digest.Sum(nil))
	}
	answer := fmt.Sprintf("Digest username=%q, realm=%q, nonce=%q, uri=%q, algorithm=%s",
		x.Username, asked["realm"], asked["nonce"], target.RequestURI(), algorithm)
	nonces := asked["nonce"]
	if asked["qop"] != "" {
		own := rand.Text()
		nonces += ":00000001:" + own + ":auth"
		answer += fmt.Sprintf(", qop=auth, nc=00000001, cnonce=%q", own)
	}
	if opaque, given := asked["opaque"]; given {
		answer += fmt.Sprintf(", opaque=%q", opaque)
	}
	return answer + fmt.Sprintf(", response=%q",
		sum(sum(x.Username, asked["realm"], x.Password), nonces, sum(x.Method, target.RequestURI())))
}
