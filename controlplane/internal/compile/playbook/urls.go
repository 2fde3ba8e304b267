package playbook

import (
	"net/url"
	"strings"
)

// eachURLPassword calls visit with the password of each URL in text, as written
// and decoded. It is more lenient than net/url: people paste passwords in raw.
func eachURLPassword(text string, visit func(string)) {
	for {
		_, rest, found := strings.Cut(text, "://")
		if !found {
			return
		}
		authority := rest
		if end := strings.IndexAny(rest, "/ \t\r\n\"'<>"); end >= 0 {
			authority = rest[:end]
		}
		if at := strings.LastIndexByte(authority, '@'); at >= 0 {
			if _, password, ok := strings.Cut(authority[:at], ":"); ok {
				visit(password)
				if decoded, err := url.PathUnescape(password); err == nil {
					visit(decoded)
				}
			}
		}
		text = rest[len(authority):]
	}
}
