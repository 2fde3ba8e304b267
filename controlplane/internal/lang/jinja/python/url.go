package python

import (
	"net/url"
	"strconv"
	"strings"
)

// URL is the result of urlsplit, which, unlike Go's parser, decodes and refuses nothing.
type URL struct{ Scheme, Netloc, Path, Query, Fragment string }

// SplitURL is urllib.parse.urlsplit.
func SplitURL(text string) (u URL) {
	text = strings.NewReplacer("\t", "", "\r", "", "\n", "").
		Replace(strings.TrimLeftFunc(text, func(r rune) bool { return r <= ' ' }))
	scheme, rest, found := strings.Cut(text, ":")
	if found && scheme != "" && scheme[0] >= 'A' && strings.Trim(scheme, Alphanumerics+"+-.") == "" {
		u.Scheme = strings.ToLower(scheme)
		text = rest
	}
	text, u.Fragment, _ = strings.Cut(text, "#")
	u.Path, u.Query, _ = strings.Cut(text, "?")
	if rest, found := strings.CutPrefix(u.Path, "//"); found {
		u.Netloc, _, _ = strings.Cut(rest, "/")
		u.Path = rest[len(u.Netloc):]
	}
	return u
}

// Quote is urllib.parse.quote, which keeps slashes.
func Quote(text string) string {
	return strings.NewReplacer("+", "%20", "%2F", "/").Replace(url.QueryEscape(text))
}

// Unquote is urllib.parse.unquote_plus, which keeps what it cannot decode.
func Unquote(text string) string {
	parts := strings.Split(strings.ReplaceAll(text, "+", " "), "%")
	for i, part := range parts[1:] {
		if code, err := strconv.ParseUint(part[:min(2, len(part))], 16, 8); err == nil && len(part) >= 2 {
			parts[i+1] = string([]byte{byte(code)}) + part[2:]
		} else {
			parts[i+1] = "%" + part
		}
	}
	return strings.ToValidUTF8(strings.Join(parts, ""), "\uFFFD")
}
