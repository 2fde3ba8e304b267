package mask

import (
	"strings"
	"testing"
)

func TestShapesNeedNoRegistration(t *testing.T) {
	own := "muster-api." + strings.Repeat("0a", 32) + "." + strings.Repeat("EX", 13)
	line := strings.Repeat("Example0", 8)
	key := func(kind, body string) string {
		return "-----BEGIN " + kind + "-----" + body + "-----END " + kind + "-----"
	}
	cases := map[string]string{
		"MUSTER_TOKEN=" + own + ".\n":                   "MUSTER_TOKEN=§.\n",
		key("RSA PRIVATE KEY", "\n"+line+"\nAg==\n"):    key("RSA PRIVATE KEY", "\n§\n"),
		key("PRIVATE KEY", `\n`+line+`\nAg==\n`):        key("PRIVATE KEY", "§"),
		"-----BEGIN PRIVATE KEY-----\n" + line + "\nok": "-----BEGIN PRIVATE KEY-----\n§\nok",
	}
	const begin = "-----BEGIN PRIVATE KEY-----"
	for _, after := range []string{
		"\nStarting\nread /usr/lib/systemd/system/sshd\n", "\nsum " + strings.Repeat("3f", 32) + " ok",
		"\nfingerprint SHA256:K7mQ2vLp9RtZ4wYb8Nc3Hd6FsK7mQ2v\n", "\ndone\n" + key("CERTIFICATE", "\n"+line+"\n"),
	} {
		cases[begin+"\n"+line+"\n"+line+after] = begin + "\n§" + after
		cases[begin+"\n"+line+"\nK7mQ2v"+after] = begin + "\n§" + after
	}
	cases[begin+`\n`+line+`\nK7mQ2v", "rc": 0`] = begin + `\n§", "rc": 0`
	cases["web | "+begin+"\nweb | "+line+"\nweb | K7mQ2v\nweb | ok"] = "web | " + begin + "\nweb | §\nweb | §\nweb | ok"
	for _, kept := range []string{
		"muster-api.FINGERPRINT.SECRET", "npm_config_registry ghp_short", "xghp_" + line, "ASIA is far",
		key("CERTIFICATE", "\n"+line+"\n"), key("PRIVATE KEY", " to "),
	} {
		cases[kept] = kept
	}
	for _, s := range tokenShapes[:len(tokenShapes)-1] {
		cases["<"+s.prefix+line+line+">"] = "<§>"
	}
	for text, want := range cases {
		for _, got := range []string{NewSet().Hide(text), streamed(NewSet(), text, 1), NewSet().Hide(marked(want))} {
			if got != marked(want) {
				t.Errorf("%q gives %q, want %q", text, got, want)
			}
		}
	}
}
