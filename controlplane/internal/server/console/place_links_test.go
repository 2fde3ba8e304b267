package console

import (
	"bytes"
	"testing"
)

func TestOnlyLinksWithinTheConsoleGainTheTeam(t *testing.T) {
	for page, want := range map[string]string{
		`<a class="x" href="/fleet/a%2Fb?q=a+b#drift">a &lt; b</a>`: `<a class="x" href="/fleet/a%2Fb?q=a+b&amp;team=shop#drift">a &lt; b</a>`,
		`<a href="/fleet?team=bank">`:                               `<a href="/fleet?team=bank">`,
		`<a href="#main"><a href="//example.org/">`:                 `<a href="#main"><a href="//example.org/">`,
		`<svg viewBox="0 0 1 1"></svg><form method="post">`:         `<svg viewBox="0 0 1 1"></svg><form method="post">`,
		"<textarea>\n&lt;a href=\"/\"&gt;\r\n</textarea>":           "<textarea>\n&lt;a href=\"/\"&gt;\r\n</textarea>",
	} {
		if got := nameTeamInLinks(bytes.NewBufferString(page), "shop").String(); got != want {
			t.Errorf("want %s, got %s", want, got)
		}
	}
}
