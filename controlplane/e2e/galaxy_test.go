package e2e

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

const galaxyPlay = `
- hosts: all
  gather_facts: false
  roles: [acme.nginx, from_git, packed, acme.web.hello, acme.base.hello, acme.local.hello]
`

func galaxyProject(t *testing.T) *workspace {
	t.Helper()
	needProgram(t, "git")
	w := newWorkspace(t, map[string]string{
		"ansible.cfg":                         galaxyConfig(t),
		"play.yml":                            galaxyPlay,
		"packed.tar.gz":                       roleArchive("packed", ""),
		"repo/meta/main.yml":                  "{}",
		"repo/tasks/main.yml":                 saying("git-1.10"),
		"repo/sub/roles/hello/tasks/main.yml": saying("git-collection"),
		"repo/sub/galaxy.yml":                 "{namespace: acme, name: local, version: 0.1.0, readme: README.md, authors: [acme]}",
	})
	w.run(0, "sh", "-ec", `cd repo; export GIT_AUTHOR_NAME=test GIT_COMMITTER_NAME=test EMAIL=test@example.test
		git init -q; git add .; git commit -qm one; git tag v1.10; echo '- fail:' >tasks/main.yml; git commit -qam two`)
	w.write("requirements.yml", strings.ReplaceAll("\ufeff"+`roles:
  - name: acme.nginx

  - {src: "git+file://$WORK/repo", version: v1.10, name: from_git}
  - {src: "file://$WORK/packed.tar.gz", name: packed}
collections:
  - acme.web
  - {name: "git+file://$WORK/repo#/sub", type: git}
`, "$WORK", w.dir))
	w.write("requirements.yml", strings.ReplaceAll(w.read("requirements.yml"), "\n", "\r\n"))
	return w
}

func saidBy(w *workspace) string {
	var said []string
	for _, match := range regexp.MustCompile(`"msg": "(.*)"`).FindAllStringSubmatch(w.run(0, "muster", "run", "-i", "h,", "-c", "local", "play.yml"), -1) {
		said = append(said, match[1])
	}
	return strings.Join(said, " ")
}

// That ansible-galaxy gets the same from the test's server shows that the server speaks the real API.
func TestGalaxyInstallsWhatAnsibleGalaxyInstalls(t *testing.T) {
	t.Parallel()
	for _, command := range [][]string{{"muster", "galaxy"}, {"ansible-galaxy"}} {
		t.Run(command[0], func(t *testing.T) {
			if command[0] != "muster" {
				command[0] = needAnsible(t) + "/" + command[0]
			}
			w := galaxyProject(t)
			w.run(0, command[0], append(command[1:], "install", "-r", "requirements.yml")...)
			got := saidBy(w)
			want := "common nginx-1.10 git-1.10 packed web-1.10.0 base-1.5.0 git-collection"
			if got != want {
				t.Errorf("the roles said %q, want %q", got, want)
			}
			wantNone(t, w.run(0, "muster", "galaxy", "install", "-r", "requirements.yml"), " in /", "WARNING")
		})
	}
}

func TestGalaxyReplacesOnlyWhenAsked(t *testing.T) {
	t.Parallel()
	w := galaxyProject(t)
	galaxy := func(code int, args string) string {
		return w.run(code, "muster", strings.Fields("galaxy "+args)...)
	}
	galaxy(0, "collection install acme.base:1.0.0")
	wantAll(t, galaxy(0, "install -r requirements.yml"), "acme.base (1.0.0) is installed already")
	wantAll(t, galaxy(0, "role install acme.nginx,1.9.0"), "installed as 1.10.0, not 1.9.0")
	wantAll(t, saidBy(w), "nginx-1.10")
	galaxy(0, "role install acme.nginx,1.9.0 --force")
	galaxy(0, "collection install acme.web --upgrade")
	wantAll(t, saidBy(w), "nginx-1.9 ", "web-1.10.0 base-1.5.0")
	wantAll(t, galaxy(0, "collection install acme.web --pre -U -p elsewhere"),
		"acme.web (2.0.0-rc1) in elsewhere/ansible_collections/acme/web")
}

func TestGalaxyRefusesWhatIsUnsoundAndKeepsWhatItHas(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t, map[string]string{
		"ansible.cfg":               "[defaults]\nroles_path = roles\ncollections_path = collections\n" + galaxyConfig(t),
		"roles/kept/tasks/main.yml": "# mine\n",
		"roles/notes/todo":          "",
		"escape.tar.gz":             tarGz(map[string]string{"tasks/main.yml": "", "../../outside": "x"}),
		"sound.tar.gz":              roleArchive("x", ""),
		"link.tar.gz":               tarGz(map[string]string{"tasks/main.yml": "", "files/key": "-> /etc/hostname"}),
		"text.tar.gz":               "plain text, of some length",
	})
	for requirements, want := range map[string]string{
		"- {src: escape.tar.gz, name: kept}":                                        "../../outside cannot be unpacked",
		"- {src: link.tar.gz, name: kept}":                                          "the link files/key leads outside",
		"- {src: text.tar.gz, name: kept}":                                          "is not a gzip archive",
		"- {src: sound.tar.gz, name: notes}":                                        "does not look like a role",
		"- {src: sound.tar.gz, name: ../kept}":                                      `r.yml:1:3: a role cannot be called "../kept"`,
		"- {src: 'git+--upload-pack=touch outside', name: kept}":                    "could not be cloned",
		"- {name: acme.nginx, version: 3}":                                          "has no version 3 of it; the newest is 1.10.0",
		"- {name: acme.nginx, verison: 3}":                                          `did you mean "version"`,
		"- acme.missing":                                                            "r.yml:1:3: the role acme.missing could not be installed",
		"- include: r.yml":                                                          "deeper than the limit of 20",
		"collections: [acme.base, acme.altered]":                                    "but its server says",
		"collections: [acme.missing]":                                               "acme.missing, for the requirements, was not found",
		"collections: [{name: acme.web, version: '>=1.11'}]":                        "no version of acme.base is >=9.0.0 for acme.web (1.11.0)",
		"collections: [{name: acme.web, version: ~1}]":                              "is not a range of versions",
		"collections: [{name: acme.web, source: " + startGalaxy(t) + "}]":           "check the server's token",
		"collections: [{name: acme.web, source: 'http://" + heldAddress(t) + "/'}]": "is no Galaxy server",
	} {
		w.write("r.yml", requirements)
		output := w.run(1, "muster", "galaxy", "install", "-r", "r.yml", "--force", "--timeout", "5")
		wantAll(t, output, want)
		wantNone(t, output, galaxyToken)
	}
	roles, _ := os.ReadDir(w.path("roles"))
	found := w.run(0, "find", "..", "-name", "outside", "-o", "-name", "ansible_collections")
	if found != "" || len(roles) != 2 || w.read("roles/kept/tasks/main.yml") != "# mine\n" {
		t.Errorf("something was changed: %s %v", found, roles)
	}
}

func TestTheServerInstallsAProjectsRequirements(t *testing.T) {
	t.Parallel()
	f := newRolloutFleet(t, "a b", map[string]string{
		"ansible.cfg":                   "[defaults]\nansible_managed = By the project\n" + galaxyConfig(t),
		"roles/requirements.yml":        "[acme.nginx, acme.own]",
		"roles/acme.own/tasks/main.yml": saying("vendored"),
		"collections/requirements.yml":  "collections: [acme.web]",
		"notice.j2":                     "{{ ansible_managed }}",
		"site.yml":                      webPlay + "    - debug: {msg: \"{{ lookup('template', 'notice.j2') }}\"}\n  roles: [acme.nginx, acme.own, acme.web.hello]\n",
	})
	log := f.rollout(0, "start", "site.yml", "--waves", "1", "--follow", "-v")
	wantAll(t, log, "installed acme.web (1.10.0)", "nginx-1.10", "vendored", "web-1.10.0", "By the project", "ok: [b]")
	wantNone(t, log, galaxyToken)
	if strings.Count(log, "installed acme.nginx") != 1 {
		t.Errorf("each wave must get the same copy:\n%s", log)
	}
}
