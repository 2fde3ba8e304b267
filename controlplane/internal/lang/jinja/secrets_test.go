package jinja

import (
	"slices"
	"strings"
	"testing"
)

type secretList []string

func (l *secretList) Add(secret string)         { *l = append(*l, secret) }
func (l *secretList) AddImplicit(secret string) { l.Add(secret) }
func (l *secretList) Has(text string) bool      { return slices.Contains(*l, text) }
func (l *secretList) Len() int                  { return len(*l) }

func (l *secretList) In(text string) []string {
	return slices.DeleteFunc(slices.Clone(*l), func(secret string) bool { return !strings.Contains(text, secret) })
}

func (l *secretList) Replace(text, placeholder string) string {
	for _, secret := range *l {
		text = strings.ReplaceAll(text, secret, placeholder)
	}
	return text
}

func TestWhatBecomesASecret(t *testing.T) {
	for expression, want := range map[string]string{
		"pw | upper": "#", "pw | reverse": "#", "pw | hash": "#", "pw | b64encode": "#", "pw.title()": "#", "pw[2:8]": "#",
		"pw.split('-')": "['#', '#']", "[pw, 'other'] | map('upper')": "['#', 'OTHER']", "pw | regex_replace('e', 'a')": "#",
		`('{"key": "abcd", "n": 1}' | register_secret | from_json).key`: "#",
		"{'a': [123456]} | register_secret":                             "{'a': [#]}",
		"pw | join(' ')":                                                "#", "['db', pw] | join(' ')": "db #", "[pw, 'db'] | reverse | first": "db",
		"pw[:3]": "hun", "pw | length": "13", "pw | ternary('left', 'right')": "left", "pw | default('spare')": "#",
		"'db-' ~ pw": "db-#", "('db-' ~ pw) | upper": "DB-#", "('db-' ~ pw) | reverse": "#-bd", "('db-' ~ pw) | sha1": "#",
		"('admin:' ~ pw).split(':')": "['admin', '#']", "('admin ' ~ pw)[:12]": "admin #", "['admin', pw] | upper": "['ADMIN', '#']",
		"('https://u:' ~ pw ~ '@example.test') | urlsplit('hostname')": "example.test",
		"('a ' ~ pw) | mask_secrets(mask_placeholder='x')":             "a x",
		"true | register_secret(validation_action='ignore')":           "True",
	} {
		secrets := &secretList{"hunter-secret"}
		c := &Context{Env: NewEnv(), Scope: scopeOf("pw: hunter-secret"), Secrets: secrets}
		v, err := inline(c, "{{ ("+expression+") ~ '' }}")
		if got := secrets.Replace(spelled(v), "#"); err != nil || got != want {
			t.Errorf("%s shows as %s, %v; want %s", expression, got, err, want)
		}
	}
}

func TestRegisterSecretRefusesWhatCannotBeMasked(t *testing.T) {
	for _, operand := range []string{"''", "true", "none", "[]", "['abcd', ' ']"} {
		host := &fakeHost{}
		c := &Context{Env: NewEnv(), Host: host, Secrets: &secretList{}}
		if _, err := inline(c, "{{ "+operand+" | register_secret }}"); err == nil {
			t.Errorf("%s was accepted", operand)
		}
		_, err := inline(c, "{{ "+operand+" | register_secret(validation_action='warn') }}")
		if err != nil || len(host.warnings) != 1 {
			t.Errorf("%s gave %v and the warnings %q", operand, err, host.warnings)
		}
	}
}
