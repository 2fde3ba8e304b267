package engine_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/musterfleet/muster/controlplane/internal/engine/task"
	"github.com/musterfleet/muster/proto/mask"
)

func TestASecretStaysBehindUntilItsHostHasReachedTheTask(t *testing.T) {
	const fails = "file: {path: '@/none', state: file}"
	for name, tasks := range map[string][]string{
		"an argument":     {fails, `ping: {data: "{{ ansible_password }}"}`},
		"content":         {fails, `copy: {content: "key={{ ansible_password }}", dest: '@/secret'}`},
		"the environment": {fails, `{ping: , environment: {KEY: "{{ ansible_password }}"}}`},
		"no_log":          {fails, "{ping: {data: only-for-some}, no_log: true}"},
		"a private key":   {fails, "copy: {src: key.pem, dest: '@/secret'}"},
		"an encoded key":  {fails, `ping: {data: "only-for-some {{ '-----BEGIN PRIVATE KEY-----' | b64encode }}"}`},
		"a key in encoded JSON": {
			fails, `ping: {data: "only-for-some {{ {'key': '-----BEGIN PRIVATE KEY-----'} | to_json | b64encode }}"}`,
		},
		"an encoded token": {
			fails, `ping: {data: "only-for-some {{ ('bob:gh' ~ 'p_' ~ 'a1B2' * 9) | b64encode }}"}`,
		},
		"a weak password in a word": {
			"set_fact: {weak: \"{{ 'hunter2' | register_secret }}\"}", "ping:", fails,
			`ping: {data: "only-for-some {{ weak }}prod"}`,
		},
		"a token": {fails, "ping: {data: 'only-for-some ghp_" + strings.Repeat("a1B2", 9) + "'}"},
		"a loop that ends": {`{ping: {data: "{{ item }}"}, loop: [first, "{{ ansible_password }}"], register: r,
        loop_control: {break_when: r.ping is defined}}`},
	} {
		t.Run(name, func(t *testing.T) {
			tasks = slices.Concat([]string{"set_fact: {ansible_password: only-for-some}", "ping:"}, tasks, []string{"ping:"})
			r := newFarRun(t, playOf(tasks...))
			r.write("key.pem", "only-for-some\n-----BEGIN PRIVATE KEY-----\n"+strings.Repeat("a1B2", 16)+"\n-----END PRIVATE KEY-----\n")
			r.run("a", observing, nil)
			r.wantHeldBack("only-for-some")
		})
	}
}

func TestAValueStaysBehindIfAnEarlierTaskWouldMakeItASecret(t *testing.T) {
	const fails = "{stat: {path: '@/none'}, register: s, failed_when: not s.stat.exists}"
	const holds = "copy: {content: '{{ v }}', dest: '@/secret'}"
	for name, registers := range map[string]string{
		"a fact":                "set_fact: {w: '{{ v | register_secret }}'}",
		"a message":             "debug: {msg: '{{ v | register_secret }}'}",
		"a task's variable":     "{debug: {msg: '{{ w }}'}, vars: {w: '{{ v | register_secret }}'}}",
		"an argument":           "user: {name: nobody, password: '{{ v }}'}",
		"a skipped task":        "{user: {name: nobody, password: '{{ v }}'}, when: false}",
		"a skipped download":    "{get_url: {url: 'http://127.0.0.1/', dest: '@/d', url_password: '{{ v }}'}, when: false}",
		"an open condition":     "{ping: {data: '{{ v | register_secret }}'}, when: s.stat.exists}",
		"a name":                "{ping: , name: '{{ v | register_secret }}'}",
		"a message's condition": "{debug: , when: (v | register_secret) is string}",
		"another host's fact":   "{set_fact: {w: '{{ v | register_secret }}'}, when: inventory_hostname == 'b'}",
		"a URL":                 `lineinfile: {path: '@/none', line: "https://bob:{{ v }}\x40db/", state: absent}`,
	} {
		t.Run(name, func(t *testing.T) {
			r := newFarRun(t, playOf("set_fact: {v: only-for-some}", "ping:", "ping:", fails, registers, holds))
			r.run("a", observing, nil)
			r.wantHeldBack("only-for-some")
		})
	}
}

func TestAnArgumentThatAnotherMakesSecretStaysBehindAndIsMasked(t *testing.T) {
	const password = "Kq7vZp2mLx9"
	for _, secret := range []string{
		"debconf: {name: a, question: a/b, vtype: password, value: '{{ item }}'}",
		"debconf: {name: a, question: a/b, vtype: \"{{ 'password' }}\", answer: '{{ item }}'}",
		"mount: {path: /a, src: b, fstype: c, state: present, fstab: '@/fstab', opts: '{{ item }}', opts_no_log: yes}",
	} {
		secret += ", loop: [" + password + "]"
		r := newFarRun(t, playOf("ping:", "ping:", "ping:", "{ping: , failed_when: true}", "{"+secret+"}"))
		r.run("a", observing, nil)
		r.wantHeldBack(password)

		r = newFarRun(t, playOf("{"+secret+", when: false}"))
		if events := r.run("a", observing, nil); !strings.Contains(events, mask.Placeholder) {
			t.Errorf("the skipped item of %s shows:\n%s", secret, events)
		}
	}
}

func TestAPasswordThatAHiddenDiffWouldReplaceIsMaskedInLaterDiffs(t *testing.T) {
	const line = `lineinfile: {path: '@/conf', regexp: ^login, line: "login {{ 'NewPw77Xx66' | register_secret }}"}`
	const whole = `copy: {dest: '@/conf', content: "login {{ 'NewPw77Xx66' | register_secret }}\\n"}`
	for _, replacing := range []string{line + ", no_log: true", line + ", diff: false", whole + ", diff: false"} {
		r := newFarRun(t, playOf("{"+replacing+", register: result}", "debug: {var: result}",
			"lineinfile: {path: '@/conf', line: port 2}"))
		r.write("conf", "login OldPw99Zz88\n")
		events := r.run("a", task.Options{Check: true, Diff: true}, nil)
		if !strings.Contains(events, " login $REDACTED$\n+port 2") || strings.Contains(events, "OldPw") {
			t.Errorf("with %s:\n%s", replacing, events)
		}
	}
}

func TestTheDiffOfFstabShowsNoPassword(t *testing.T) {
	r := newFarRun(t, playOf("mount: {path: /a, state: absent_from_fstab, fstab: '@/fstab'}"))
	r.write("fstab", "//s/a /a cifs user=me,password=Kq7vZp2mLx9 0 0\n//s/b /b cifs pass=Wt4nBc8rYh3,ro 0 0\n")
	events := r.run("a", task.Options{Check: true, Diff: true}, nil)
	if !strings.Contains(events, "password=$REDACTED$ 0 0\n //s/b /b cifs pass=$REDACTED$,ro") {
		t.Errorf("got:\n%s", events)
	}
}
