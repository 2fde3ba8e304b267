package e2e

import (
	"os"
	"strings"
	"testing"
)

func TestLoopsSendItemsAheadAndKeepTheirOrder(t *testing.T) {
	t.Parallel()
	server := startSSHD(t, "", "")
	w := newWorkspace(t, map[string]string{
		"hosts":  server.inventory(1),
		"tree/a": "",
		"tree/z": "from the tree\n",
		"last":   "from the file\n",
		"play.yml": `
- hosts: all
  gather_facts: false
  module_defaults: {shell: {chdir: "{{ playbook_dir }}"}}
  tasks:
    # Item 1 cannot end before the last one has been rendered, which warns.
    - shell: |
        {{ 'timeout 60 sh -c "until grep -qi warning log; do sleep 0.05; done" || exit' if item == 1 }}
        echo {{ item }} >>order # {{ lookup('dict', 'no map', errors='warn') if item == 29 }}
        test {{ item }} != 4
      loop: "{{ range(30) }}"
      when: item != 7
      register: all
      ignore_errors: true
    - debug: {msg: "failed: {{ all.results | select('failed') | map(attribute='item') }}"}
    # These see what the item before has done.
    - {shell: "sleep 0.05; echo {{ sum.stdout | default(0) | int + item }}", loop: [1, 2, 3, 4], register: sum}
    - {shell: "sleep 0.05; echo {{ lookup('pipe', 'wc -l <order') }} >>order", loop: [1, 2, 3, 4]}
    - {copy: {src: "{{ item.0 }}", dest: "{{ playbook_dir }}/{{ item.1 }}"}, loop: [[last, first], [tree/, copy], [last, copy/z]]}
    - debug: {msg: "sum: {{ sum.results[-1].stdout }}"}
`,
	})
	output := w.run(0, "muster", "run", "-i", "hosts", "--log-file", "log", "play.yml")
	wantAll(t, output, "failed: [4]", "sum: 10",
		"(item=6)\nskipping: [node1] => (item=7)\nchanged: [node1] => (item=8)")
	wantAll(t, strings.ReplaceAll(w.read("order"), "\n", " "),
		"0 1 2 3 4 5 6 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 29 30 31 32 ")
	wantAll(t, w.read("copy/z"), "from the file")
}

func TestAnItemOfALoopSeesFilesAsTheyAreAtItsTurn(t *testing.T) {
	t.Parallel()
	server := startSSHD(t, "", "")
	w := newWorkspace(t, map[string]string{"hosts": server.inventory(1), "play.yml": `
- hosts: all
  gather_facts: false
  module_defaults: {shell: {chdir: "{{ playbook_dir }}"}}
  vars: {last: "{{ lookup('pipe', 'sleep 0.1; cat last') }}"}
  tasks:
    - {shell: "echo {{ item }} >last", loop: [a, b, c, d], failed_when: last != item}
    - {shell: "echo {{ item }} >last", loop: [a, b, c, d], failed_when: "lookup('pipe', 'sleep 0.1; cat last') != item"}
    - {shell: "sleep 0.05; echo {{ lookup('file', playbook_dir ~ '/last') ~ item }} >last", loop: [1, 2, 3, 4]}
    - shell: "sleep 0.05; echo made >>{{ item }}"
      loop: [first, second, second, second]
      when: (playbook_dir ~ '/' ~ item) is not exists
`})
	w.run(0, "muster", "run", "-i", "hosts", "play.yml")
	if got := w.read("last") + w.read("second"); got != "d1234\nmade\n" {
		t.Errorf("got %q", got)
	}
}

func TestAnInterruptStopsTheItemsThatWereSentAhead(t *testing.T) {
	t.Parallel()
	server := startSSHD(t, "", "")
	w := newWorkspace(t, map[string]string{"hosts": server.inventory(1), "play.yml": `
- hosts: all
  gather_facts: false
  tasks:
    - {shell: "echo {{ item }} >>{{ playbook_dir }}/began; test {{ item }} != 2 || sleep 600", loop: "{{ range(50) }}"}
`})
	cmd := w.command("muster", "run", "-i", "hosts", "play.yml")
	startUntilCleanup(t, cmd)
	eventually(t, "the third item runs", func() bool { return w.read("began") == "0\n1\n2\n" })
	if err := cmd.Process.Signal(os.Interrupt); err != nil {
		t.Fatal(err)
	}
	if _ = cmd.Wait(); cmd.ProcessState.ExitCode() != 99 || w.read("began") != "0\n1\n2\n" {
		t.Errorf("%v, having begun %q", cmd.ProcessState, w.read("began"))
	}
}
