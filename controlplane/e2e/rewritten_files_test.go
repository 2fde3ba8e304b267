package e2e

import "testing"

// ansible-core 2.20 writes the same words.
func TestIncludesAndVarsFilesSeeWhatEarlierTasksHaveWritten(t *testing.T) {
	t.Parallel()
	says := func(word string) string { return "- shell: echo " + word + " >>said\n" }
	w := newWorkspace(t, map[string]string{
		"release.yml":               "release: v1\n",
		"steps.yml":                 says("old-steps"),
		"outer.yml":                 "- import_tasks: inner.yml\n",
		"inner.yml":                 says("old-inner"),
		"roles/app/tasks/main.yml":  says("old-role"),
		"roles/db/tasks/main.yml":   says("{{ port }}-{{ size | default('none') }}"),
		"roles/db/vars/main.yml":    "port: 1\n",
		"roles/db/defaults/.keep":   "",
		"roles/gone/tasks/main.yml": "- include_tasks: part.yml\n",
		"roles/gone/tasks/part.yml": says("deleted"),
		"play.yml": `
- hosts: localhost
  gather_facts: false
  vars_files: [release.yml]
  tasks:
    - shell: echo {{ release }} >>said
    - shell: |
        sed -i s/v1/v2/ release.yml
        sed -i s/old/new/ steps.yml inner.yml roles/app/tasks/main.yml
        echo 'port: 2' >roles/db/vars/main.yml
        echo 'size: large' >roles/db/defaults/main.yml
        rm roles/gone/tasks/part.yml
    - shell: echo {{ release }} >>said
    - include_tasks: steps.yml
    - include_tasks: outer.yml
    - include_role: {name: app}
    - include_role: {name: db}
    - block: [include_role: {name: gone}]
      rescue: [shell: echo missing >>said]
`,
	})
	w.run(0, "muster", "run", "play.yml")
	if got, want := w.read("said"), "v1\nv2\nnew-steps\nnew-inner\nnew-role\n2-large\nmissing\n"; got != want {
		t.Errorf("want %q, got %q", want, got)
	}
}

func TestAVarsFileThatATaskDeletesKeepsItsVariables(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t, map[string]string{"release.yml": "release: v1\n", "play.yml": `
- hosts: localhost
  gather_facts: false
  vars_files: [release.yml]
  tasks:
    - shell: rm release.yml
    - debug: {msg: "still {{ release }}"}
`})
	wantAll(t, w.run(0, "muster", "run", "play.yml"), "still v1")
}
