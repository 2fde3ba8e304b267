package jinja

import (
	"html"
	"net/url"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/lang/jinja/python"
	"github.com/musterfleet/muster/proto/value"
	"github.com/musterfleet/muster/proto/value/pyregex"
)

func webFilters() []spec {
	return []spec{
		{"urlencode", "", deep, urlEncode, "Percent-encodes text, or makes a query string of a map."},
		{"urldecode", "", deep, onText(python.Unquote), "Undoes percent-encoding."},
		{"urlsplit", "query?", deep, urlSplit, "Gives the parts of a URL, or one of them."},
		{
			"urlize",
			"trim_url_limit? nofollow? target? rel? extra_schemes?",
			deep,
			urlize,
			"Makes HTML links of the addresses in text.",
		},
		{
			"escape e",
			"",
			shallow,
			func(c *call) value.Value { return c.escaped(c.in) },
			"Escapes text for HTML, unless it already is.",
		},
		{
			"forceescape",
			"",
			deep,
			func(c *call) value.Value { return c.escaped(c.in) },
			"Escapes text for HTML, even if it already is.",
		},
		{
			"safe",
			"",
			deep,
			func(c *call) value.Value { return markup(c.subject()) },
			"Marks text as needing no escaping.",
		},
		{"striptags", "", deep, stripTags, "Removes HTML tags, and squeezes white space."},
		{"xmlattr", "autospace?", shallow, xmlAttributes, "Writes a map as XML attributes."},
	}
}

func urlEncode(c *call) value.Value {
	if isText(c.in) || !isIterable(c.in) || c.in.Kind() == value.KindBytes {
		return value.Text(python.Quote(c.bytes()))
	}
	pairs := c.unforced(c.in)
	if isMapping(c.in) {
		pairs = c.pairs(c.in)
	}
	var fields []string
	for _, pair := range pairs {
		parts := c.texts(c.unforced(pair))
		if len(parts) != 2 {
			return c.fail("urlencode needs text, a map or a list of pairs")
		}
		fields = append(fields, url.QueryEscape(parts[0])+"="+url.QueryEscape(parts[1]))
	}
	return value.Text(strings.Join(fields, "&"))
}

func urlSplit(c *call) value.Value {
	u := python.SplitURL(c.mustBeText(c.in))
	optional := func(text string, present bool) value.Value {
		if present {
			return value.Text(text)
		}
		return value.Null{}
	}
	at := strings.LastIndexByte(u.Netloc, '@')
	user, password, hasPassword := strings.Cut(u.Netloc[:max(at, 0)], ":")
	address := url.URL{Host: u.Netloc[at+1:]}
	parts := value.NewMap(9).Set("fragment", value.Text(u.Fragment)).
		Set("hostname", optional(strings.ToLower(address.Hostname()), address.Hostname() != "")).
		Set("netloc", value.Text(u.Netloc)).
		Set("password", optional(password, hasPassword)).Set("path", value.Text(u.Path)).
		Set("port", c.force(python.ParseInt(address.Port(), 10))).Set("query", value.Text(u.Query)).
		Set("scheme", value.Text(u.Scheme)).Set("username", optional(user, at >= 0))
	if c.text(0, "") == "" {
		return parts
	}
	part, known := parts.Get(c.text(0, ""))
	if !known {
		hint := "use one of: " + strings.Join(parts.Names(), ", ")
		c.failHint(hint, "urlsplit: unknown URL component: %s", c.text(0, ""))
	}
	return part
}

func (s *state) escaped(v value.Value) markup {
	if done, ok := v.(markup); ok {
		return done
	}
	return markup(html.EscapeString(s.str(v)))
}

func (s *state) substitute(pattern, template, text string) string {
	re, err := pyregex.Compile(pattern, pyregex.DotAll)
	s.check(err)
	text, _, err = re.Replace(text, template, 0)
	s.check(err)
	return text
}

func stripTags(c *call) value.Value {
	return value.Text(
		html.UnescapeString(strings.Join(strings.Fields(c.substitute(`<!--.*?-->|<[^>]*>`, "", c.subject())), " ")))
}

func xmlAttributes(c *call) value.Value {
	var out strings.Builder
	for name, v := range c.mapping(c.in).All() {
		if strings.ContainsAny(name, " \t\n\r\f/>=") {
			return c.fail("invalid character in the attribute name '%s'", name)
		}
		v = c.force(v)
		if !value.IsNull(v) && !isUndefined(v) {
			out.WriteString(" " + html.EscapeString(name) + `="` + string(c.escaped(v)) + `"`)
		}
	}
	if !c.flag(0, true) {
		return value.Text(strings.TrimPrefix(out.String(), " "))
	}
	return value.Text(out.String())
}
