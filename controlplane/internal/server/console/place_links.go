package console

import (
	"bytes"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"
)

// nameTeamInLinks has each link and search form of a page name the team that the page was drawn for, so that they
// stay in it whichever team another tab has chosen since.
func nameTeamInLinks(page *bytes.Buffer, team string) *bytes.Buffer {
	var named bytes.Buffer
	tokens := html.NewTokenizer(page)
	for kind := tokens.Next(); kind != html.ErrorToken; kind = tokens.Next() {
		start := named.Len()
		named.Write(tokens.Raw()) // Reading the token changes these bytes.
		if kind != html.StartTagToken {
			continue
		}
		switch tag := tokens.Token(); {
		case tag.DataAtom == atom.A:
			nameTeamInLink(tag, team)
			named.Truncate(start)
			named.WriteString(tag.String())
		case tag.DataAtom == atom.Form && slices.Contains(tag.Attr, html.Attribute{Key: "role", Val: "search"}):
			named.WriteString(`<input type="hidden" name="` + teamField + `" value="` + html.EscapeString(team) + `">`)
		}
	}
	return &named
}

// nameTeamInLink leaves alone a link that names a team already, or leads to no other page of the console.
func nameTeamInLink(tag html.Token, team string) {
	for i, a := range tag.Attr {
		if a.Key != "href" || !strings.HasPrefix(a.Val, "/") {
			continue
		}
		address, err := url.Parse(a.Val)
		if err != nil || address.Host != "" || address.Query().Has(teamField) {
			continue
		}
		query := address.Query()
		query.Set(teamField, team)
		address.RawQuery = query.Encode()
		tag.Attr[i].Val = address.String()
	}
}
