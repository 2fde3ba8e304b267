package manifest

import (
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

const everything = `
credentials: [{name: key, kind: ssh_key, user: deploy, secret: }]
projects: [{name: site, git: /srv/site, ref: 1.10, credential: key}]
groups:
  - {name: prod, variables: {a: text, b: 1, c: [x, {y: yes}], d: "1", e: }, environment: {N: 010}, secrets: {token: }}
---
templates:
  - name: deploy
    groups: prod
    diff: yes
    policy: {waves: "1,5%", soak: 1d, approval: other, on_failure: pause, gates: [up > 0.5, errors must not rise by 5%], gate_hosts: web, gate_error_limit: 0}
    survey: [{variable: n, kind: integer, default: 2, min: 0}]
    schedules: [{cron: "@daily", time_zone: Europe/Oslo, answers: {n: 3}}]
`

func read(text string) (*apiv1.Definitions, error) {
	r := &Reader{
		Secret: func(string) {},
		Upload: func(path string, _ *source.File) (string, error) { return path, nil },
	}
	return &r.Definitions, r.Read(&source.File{Path: "f.yml", Text: text})
}

func TestWhatIsReadIsWrittenBack(t *testing.T) {
	all, err := read(everything)
	if err != nil {
		t.Fatal(err)
	}
	written := Write(all)
	for _, part := range []string{"ref: '1.10'", "b: 1\n", "d: '1'", "'010'", "5%]", "soak: 1d", "approval: other", "[up > 0.5, errors must not rise by 5%]", "gate_hosts: web", "gate_error_limit: 0", "min: 0", "token: null"} {
		if !strings.Contains(written, part) {
			t.Errorf("missing %q in:\n%s", part, written)
		}
	}
	if again, err := read(written); err != nil || !proto.Equal(all, again) {
		t.Errorf("got %v and %v from:\n%s", again, err, written)
	}
}

func TestAnyTextSurvives(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.String().Draw(t, "text")
		all := &apiv1.Definitions{
			Groups: []*apiv1.VariableGroup{
				{Name: "g", Description: text, Variables: []*apiv1.Variable{{Name: "v", Kind: "text", Value: text}}},
			},
		}
		if again, err := read(Write(all)); err != nil || !proto.Equal(all, again) {
			t.Errorf("got %v and %v", again, err)
		}
	})
}

func TestFaultsHaveAPlace(t *testing.T) {
	for text, want := range map[string]string{
		"- a":                               "f.yml:1:1: the file must be a map",
		"templates: [{policy: {soak: 10}}]": "f.yml:1:29: it must be a length of time",
		"templates: [{policy: {approval: true}}]":      "approval must be one of anyone, other",
		"templates: [{schedules: [{next_run: x}]}]":    `has no key "next_run"`,
		"templates: [{name: [a]}]":                     "name must be plain text",
		"groups: [{variables: {a: [!unsafe x]}}]":      "no !vault or !unsafe",
		"groups: [{secrets: {a: {env: NO_SUCH_ONE}}}]": "there is nothing in NO_SUCH_ONE",
	} {
		if _, err := read(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: want %q, got %v", text, want, err)
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add(everything)
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(text, "file") { // It would be opened.
			return
		}
		if all, err := read(text); err == nil {
			if _, err := read(Write(all)); err != nil {
				t.Errorf("%v in:\n%s", err, Write(all))
			}
		}
	})
}
