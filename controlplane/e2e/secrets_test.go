package e2e

import (
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"encoding/xml"
	"fmt"
	"html"
	"math/rand/v2"
	"net/url"
	"strings"
	"testing"
)

// TestTheWireCarriesOnlyTheSecretsThatItMust records both directions of each node's stream.
func TestTheWireCarriesOnlyTheSecretsThatItMust(t *testing.T) {
	t.Parallel()
	server := startSSHD(t, "", "")
	w := newWorkspace(t, map[string]string{
		"hosts":               server.inventory(2),
		"host_vars/node1.yml": "token: token-of-the-first-5512",
		"host_vars/node2.yml": "token: token-of-the-second-8830",
		"list.yml":            "{version: 1, secrets: [token-of-the-first-5512, token-of-the-second-8830, kept-on-disk-2219]}",
		"disk":                "kept-on-disk-2219",
		"recording-ssh":       "#!/bin/sh\nname=$(echo \"$*\" | grep -o 'NODE[0-9]')\ntee sent.$name | ssh \"$@\" | tee received.$name\n",
		"quiet.yml":           "- hosts: all\n  gather_facts: false\n  tasks:\n    - command: cat {{ playbook_dir }}/disk\n",
		"loud.yml": `
- hosts: all
  gather_facts: false
  environment: {TOKEN: "{{ token }}"}
  tasks:
    - shell: echo "plain $TOKEN end"; printf %s "$TOKEN" | base64 >&2
    - {shell: 'echo "refused $TOKEN"; exit 1', ignore_errors: true}
`,
	})
	w.run(0, "chmod", "+x", "recording-ssh")
	run := func(args ...string) string {
		return w.run(
			0,
			"muster",
			append(
				[]string{
					"run",
					"-i",
					"hosts",
					"--secrets-file",
					"list.yml",
					"-e",
					"ansible_ssh_executable=" + w.path("recording-ssh"),
				},
				args...)...)
	}
	encoded := func(text string) string { return base64.RawStdEncoding.EncodeToString([]byte(text)) }
	hide := func(recording string) string { return fmt.Sprintf("%q", recording) }

	run("quiet.yml")
	wantNone(t, hide(w.read("received.NODE1")), "kept-on-disk")

	wantAll(t, run("loud.yml", "-v", "--stream"), "node1 | plain $REDACTED$ end", "refused $REDACTED$")
	for own, other := range map[string]string{"NODE1": "token-of-the-second-8830", "NODE2": "token-of-the-first-5512"} {
		sent := hide(w.read("sent." + own))
		received := hide(w.read("received." + own))
		wantAll(t, sent, "TOKEN=token-of-the-")
		wantNone(t, sent, other, "kept-on-disk")
		wantAll(t, received, "plain $REDACTED$ end", "refused $REDACTED$")
		wantNone(t, received, "token-of-the-", encoded("token-of-the"))
	}
}

func randomSecret(random *rand.Rand) string {
	alphabet := []rune(`abcdefghijkmnpqrstuvwxyzABCDEFGHJKLMNPQRSTUVWXYZ0123456789 /+=&?%"'\<>:#é€`)
	secret := make([]rune, 12+random.IntN(30))
	for i := range secret {
		secret[i] = alphabet[random.IntN(len(alphabet))]
	}
	return "s" + string(secret) + "t"
}

func formsOf(secret string) []string {
	quoted, _ := json.Marshal(secret)
	return []string{
		secret,
		base64.StdEncoding.EncodeToString([]byte(secret)),
		base64.URLEncoding.EncodeToString([]byte(secret)),
		hex.EncodeToString([]byte(secret)),
		url.QueryEscape(secret),
		string(quoted[1 : len(quoted)-1]),
		html.EscapeString(secret),
		strings.ReplaceAll(secret, "'", `'"'"'`),
	}
}

// TestNoSinkShowsASecretInAnyFormOrSplit has a node print each form of random
// secrets in two writes, and reads every sink. Half of the secrets are unknown to
// the node, so that both maskers have work.
func TestNoSinkShowsASecretInAnyFormOrSplit(t *testing.T) {
	t.Parallel()
	for seed := range uint64(3) {
		random := rand.New(rand.NewPCG(seed, 1))
		var secrets, forms, lines []string
		var script strings.Builder
		for range 6 {
			secrets = append(secrets, randomSecret(random))
			forms = append(forms, formsOf(secrets[len(secrets)-1])...)
		}
		w := newWorkspace(t, nil)
		for i, form := range forms {
			line := fmt.Sprintf("line %d is %s and no more\n", i, form)
			cut := len(line) - len(" and no more\n") - random.IntN(len(form))
			w.write(fmt.Sprintf("pieces/%03d.a", i), line[:cut])
			w.write(fmt.Sprintf("pieces/%03d.b", i), line[cut:])
			fmt.Fprintf(&script, "cat pieces/%03d.a; sleep 0.005; cat pieces/%03d.b\n", i, i)
			lines = append(lines, fmt.Sprintf("line %d is $REDACTED$ and no more", i))
		}
		list, _ := json.Marshal(map[string]any{"version": 1, "secrets": secrets})
		told, _ := json.Marshal(secrets[:3])
		w.write("list.json", string(list))
		w.write("print.sh", script.String())
		w.write("play.yml", `
- hosts: all
  gather_facts: false
  vars: {told: !unsafe `+string(told)+`}
  tasks:
    - {shell: sh print.sh; exit 1, environment: {TOLD: "{{ told | join(' ') }}"}, register: printed, ignore_errors: true}
    - {name: "{{ told[0] }}", debug: {msg: "{{ {item: printed.stdout_lines} }}"}, loop: "{{ told }}"}
    - copy: {content: "{{ printed.stdout }}", dest: copy, mode: "0600"}
    - {file: {path: copy, state: absent}}
    - fail: {msg: "{{ printed.stdout }}"}
`)
		args := []string{
			"run",
			"-i",
			"h,",
			"-c",
			"local",
			"play.yml",
			"--secrets-file",
			"list.json",
			"-vvvv",
			"--diff",
			"--stream",
		}
		text := w.run(
			2,
			"muster",
			append(args, "--log-file", "log", "--junit", "junit.xml", "--metrics-file", "metrics")...)
		events := w.run(2, "muster", append(args, "--output", "json")...)
		masked := w.run(0, "sh", "-c", "sh print.sh | muster mask --secrets-file list.json")

		for line := range strings.Lines(events) {
			if !json.Valid([]byte(line)) {
				t.Errorf("seed %d: not JSON: %s", seed, line)
			}
		}
		if err := xml.Unmarshal([]byte(w.read("junit.xml")), new(struct{})); err != nil {
			t.Errorf("seed %d: %v", seed, err)
		}
		if want := strings.Join(lines, "\n") + "\n"; masked != want {
			t.Errorf("seed %d: muster mask gave\n%s", seed, masked)
		}
		for _, line := range lines {
			wantAll(t, text, "h | "+line+"\n", "\n+"+line+"\n")
		}
		for _, sink := range []string{text, events, w.read("log"), w.read("junit.xml")} {
			wantAll(t, sink, lines...)
			for _, form := range forms {
				wantNone(t, sink+w.read("metrics"), form[:12], form[len(form)-12:])
			}
		}
	}
}

func TestVaultsPassBothWaysWithAnsible(t *testing.T) {
	t.Parallel()
	ansible := needProgram(t, "ansible-vault")
	const plain = "name: café\r\n\x00binary\n"
	w := newWorkspace(t, map[string]string{"pw": "one\n", "pw2": "two\n", "ours": plain, "theirs": plain})
	w.run(0, "muster", "vault", "encrypt", "--vault-id", "prod@pw", "ours")
	w.run(0, ansible, "rekey", "--vault-id", "prod@pw", "--new-vault-password-file", "pw2", "ours")
	w.run(0, "muster", "vault", "decrypt", "--vault-password-file", "pw2", "ours")

	w.run(0, ansible, "encrypt", "--vault-password-file", "pw", "theirs")
	w.run(0, "muster", "vault", "rekey", "--vault-password-file", "pw", "--new-vault-id", "dev@pw2", "theirs")
	wantAll(t, w.read("theirs"), "$ANSIBLE_VAULT;1.2;AES256;dev\n")
	w.run(0, ansible, "decrypt", "--vault-id", "dev@pw2", "theirs")
	if w.read("ours") != plain || w.read("theirs") != plain {
		t.Errorf("got %q and %q", w.read("ours"), w.read("theirs"))
	}
}
