package gitsrc

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

var (
	// Git follows a redirect only if it comes before the login. A later one ends in one of these.
	lateRedirect = regexp.MustCompile(`returned error: 30\d|Authentication failed`)
	location     = regexp.MustCompile(`(?im)<= Recv header: location: *(\S+)`)
)

// fetchWhereMoved is fetch, but also finds a private repository that has been renamed.
func (r *repository) fetchWhereMoved(ctx context.Context, s Source, ref string) (commit string, err error) {
	commit, err = r.fetch(ctx, s.Address, ref)
	if err == nil || r.login == "" || !lateRedirect.MatchString(err.Error()) {
		return commit, err
	}
	old, parseErr := url.Parse(s.Address)
	if parseErr != nil {
		return "", parseErr
	}
	moved := r.redirectOf(ctx, s, old)
	switch {
	case moved == nil:
		return "", err
	case moved.Scheme != old.Scheme || moved.Host != old.Host:
		return "", errors.New(s.movedAway(moved.Scheme + "://" + moved.Host))
	}
	return r.fetch(ctx, moved.String(), ref)
}

// redirectOf asks with the token at once, and follows nothing. Git shows the answer only in its trace.
func (r *repository) redirectOf(ctx context.Context, s Source, old *url.URL) *url.URL {
	login := base64.StdEncoding.EncodeToString([]byte(s.user() + ":" + s.Credential.GetSecret()))
	probe := *r
	probe.env = slices.Concat(r.env, []string{
		"GIT_TRACE_CURL=1",
		"GIT_TRACE_CURL_NO_DATA=1",
		"GIT_CONFIG_COUNT=2",
		"GIT_CONFIG_KEY_0=http.extraHeader",
		"GIT_CONFIG_VALUE_0=Authorization: Basic " + login,
		"GIT_CONFIG_KEY_1=http.followRedirects",
		"GIT_CONFIG_VALUE_1=false",
	})
	_, err := probe.git(ctx, "ls-remote", "--", s.Address, "HEAD")
	found := location.FindStringSubmatch(fmt.Sprint(err))
	if found == nil {
		return nil
	}
	address, isRepository := strings.CutSuffix(found[1], "/info/refs?service=git-upload-pack")
	moved, err := old.Parse(address)
	if err != nil || !isRepository {
		return nil
	}
	return moved
}

func (s Source) movedAway(origin string) string {
	return fmt.Sprintf("the repository has moved to %s, where the credential %s is not sent; give its new address",
		origin, s.Credential.GetName())
}
