package galaxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/lang/yaml"
)

var errSignIn = errors.New("signing in failed")

// authorize adds the server's credentials to a request for one of its own addresses.
func (a *api) authorize(request *http.Request) error {
	switch {
	case !a.owns(request.URL):
	case a.Username != "":
		request.SetBasicAuth(a.Username, a.Password)
	case a.AuthURL != "":
		if a.access == "" || !a.renewAt.IsZero() && !time.Now().Before(a.renewAt) {
			if err := a.signIn(request.Context()); err != nil {
				return err
			}
		}
		request.Header.Set("Authorization", a.access)
	case a.Token != "":
		request.Header.Set("Authorization", "Token "+a.Token)
	}
	return nil
}

// signIn gets an access token as Automation Hub wants it: for a service account, or else for an offline token.
func (a *api) signIn(ctx context.Context) error {
	form := url.Values{"client_id": {cmp.Or(a.ClientID, "cloud-services")}}
	hint := "check its client_id and client_secret"
	switch {
	case a.ClientSecret != "":
		form.Set("grant_type", "client_credentials")
		form.Set("client_secret", a.ClientSecret)
		form.Set("scope", "api.console")
	case a.Token != "":
		form.Set("grant_type", "refresh_token")
		form.Set("refresh_token", a.Token)
		hint = "check its token, which expires when it is not used"
	default:
		return fmt.Errorf("%w: the server %s has an auth_url, but no token or client_secret", errSignIn, a.Name)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, a.AuthURL, strings.NewReader(form.Encode()))
	if err != nil {
		return fmt.Errorf("%w: %w", errSignIn, err)
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	var reply struct {
		Token   string `json:"access_token"`
		Seconds int32  `json:"expires_in"`
	}
	err = a.send(request, func(body io.Reader) error { return decode(body, a.AuthURL, &reply) })
	if isOutage(err) {
		return err
	}
	if err == nil && reply.Token == "" {
		err = errors.New(request.URL.Redacted() + " gives no access token")
	}
	if err != nil {
		// Not wrapped: a wrong auth_url must not pass for a missing collection.
		reason := strings.TrimSuffix(err.Error(), "; "+errUnauthorized.Error())
		return fmt.Errorf("%w for the server %s: %s; %s", errSignIn, a.Name, reason, hint)
	}
	a.secrets.Add(reply.Token)
	a.access = "Bearer " + reply.Token
	a.renewAt = time.Time{}
	if reply.Seconds > 0 {
		a.renewAt = time.Now().Add(time.Duration(reply.Seconds) * time.Second / 2)
	}
	return nil
}

// SavedToken reads the file in which ansible-galaxy looks for a token. A file that is missing holds none.
func SavedToken(path string) (string, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	var root *yaml.Node
	file, err := source.NewFile(path, data)
	if err == nil {
		root, err = yaml.Parse(file)
	}
	if err != nil { // The parser's error would quote the token.
		return "", fmt.Errorf("%s is not YAML; it must hold a line like token: TOKEN", path)
	}
	return text(root.Get("token")), nil
}
