package forge

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
)

// Ignored says why a well-formed request launches nothing.
type Ignored string

func (i Ignored) Error() string { return string(i) }

func ignored(format string, args ...any) error { return Ignored(fmt.Sprintf(format, args...)) }

// push is what the payloads have in common. GitLab says of Project what the others say of Repository.
type push struct {
	Ref, Before, After  string
	Repository, Project repository
}

type repository struct {
	DefaultBranch string `json:"default_branch"`
	HTMLURL       string `json:"html_url"`
	WebURL        string `json:"web_url"`
}

var pushEvents = []string{"push", "Push Hook", "Tag Push Hook", "System Hook"}

// Moves returns nil if the request tells of a push to that ref of the repository at that address.
// An empty ref is the default branch, and an empty address any repository. The error may be an [Ignored].
func (r Request) Moves(address, ref string) error {
	if name := event(r.Header); !slices.Contains(pushEvents, name) {
		return ignored("the event %.40q is not a push", name)
	}
	var p push
	if json.Unmarshal(r.payload(), &p) != nil {
		return errors.New("the body is not the JSON of a push")
	}
	if ref == "" || ref == "HEAD" {
		ref = "refs/heads/" + cmp.Or(p.Project.DefaultBranch, p.Repository.DefaultBranch)
	}
	page := cmp.Or(p.Project.WebURL, p.Repository.HTMLURL)
	switch {
	case p.Ref == "" || p.After == "":
		return ignored("the event is not a push")
	case isNeighbour(page, address):
		return ignored("the push is to %.200s, and the template's project is another repository", page)
	case !slices.Contains([]string{ref, "refs/" + ref, "refs/heads/" + ref, "refs/tags/" + ref}, p.Ref):
		return ignored("the push is to %.200s, and the template's project follows %.200s", p.Ref, ref)
	case strings.Trim(p.After, "0") == "":
		return ignored("%.200s was deleted", p.Ref)
	case p.Before == p.After:
		return ignored("the push changed nothing, so it is a test")
	}
	return nil
}

// isNeighbour reports whether a page is that of another repository on the same forge, as the webhook of an
// organisation sends them. Of a mirror, or of a forge with two names, it cannot be told.
func isNeighbour(page, address string) bool {
	pageHost, pagePath := locate(page)
	host, path := locate(address)
	// A forge that lives under a path leaves that out of its addresses for SSH.
	return host != "" && host == pageHost && !strings.HasSuffix("/"+pagePath, "/"+path)
}

func locate(address string) (host, path string) {
	address = strings.ToLower(address)
	if !strings.Contains(address, "://") {
		address = "ssh://" + strings.Replace(address, ":", "/", 1)
	}
	parsed, err := url.Parse(address)
	if err != nil {
		return "", ""
	}
	return parsed.Hostname(), strings.TrimSuffix(strings.Trim(parsed.Path, "/"), ".git")
}
