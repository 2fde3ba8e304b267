package gitsrc

import (
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

var (
	remoteSchemes = []string{"https", "http", "ssh", "git"}
	schemes       = append(slices.Clone(remoteSchemes), "file")
	scpLike       = regexp.MustCompile(`^(\w[\w.-]*@)?[A-Za-z0-9][\w.-]*:[\w/~.][^\s\pC]*$`)
	refName       = regexp.MustCompile(`^[\pL\pN_][\pL\pN_./+@#=-]*$`)
)

// ErrLocal refuses a confined source that lies on the server.
var ErrLocal = errors.New("a team's project cannot be read from the server's own files; " +
	"give an https or ssh address, or upload it")

// IsLocal reports whether a repository lies on the server.
func IsLocal(address string) bool {
	return filepath.IsAbs(address) || strings.HasPrefix(address, "file://")
}

// IsHTTP reports whether a repository takes a token, and not a key.
func IsHTTP(address string) bool {
	return strings.HasPrefix(address, "https://") || strings.HasPrefix(address, "http://")
}

const longestRef = 255

// Check refuses whatever git or ssh could take for an option, a refspec or a helper to run.
func Check(address, ref string) error {
	if ref != "" && (utf8.RuneCountInString(ref) > longestRef || !refName.MatchString(ref) ||
		strings.Contains(ref, "..")) {
		return fmt.Errorf("%.100q is not the name of a branch, a tag or a commit", ref)
	}
	wrong := errors.New(
		"the repository must be an https, http, ssh, git or file URL, USER@HOST:PATH, or an absolute path")
	if !strings.Contains(address, "://") {
		if scpLike.MatchString(address) || filepath.IsAbs(address) && !strings.ContainsAny(address, "\x00\r\n") {
			return nil
		}
		return wrong
	}
	parsed, err := url.Parse(address)
	if err != nil || !slices.Contains(schemes, parsed.Scheme) || !strings.HasPrefix(address, parsed.Scheme+"://") ||
		strings.HasPrefix(parsed.Host, "-") || strings.HasPrefix(parsed.User.Username(), "-") {
		return wrong
	}
	if _, hasPassword := parsed.User.Password(); hasPassword || parsed.User != nil && IsHTTP(address) {
		return errors.New(
			"viewers can read the URL, so keep its user and password in a credential of the kind git_token")
	}
	return nil
}
