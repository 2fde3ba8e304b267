package main

import (
	"fmt"
	"os/exec"
	"strings"
)

const pythonTasks = 200

// settingModule keeps a text in a file. Modules of a project are always bridged, and run under every release.
const settingModule = `from ansible.module_utils.basic import AnsibleModule

module = AnsibleModule(
    dict(path=dict(type="path", required=True), text=dict(required=True)),
    add_file_common_args=True,
    supports_check_mode=True,
)
path, text = module.params["path"], module.params["text"]
with open(path, "a+") as file:
    file.seek(0)
    changed = file.read() != text
    if changed:
        file.truncate(0)
        file.write(text)
changed = module.set_fs_attributes_if_different(module.load_file_common_arguments(module.params), changed)
module.exit_json(changed=changed, path=path)
`

// directoryAction calls one module, which muster has natively.
const directoryAction = `from ansible.plugins.action import ActionBase


class ActionModule(ActionBase):
    _VALID_ARGS = frozenset(["path"])

    def run(self, tmp=None, task_vars=None):
        result = super().run(tmp, task_vars)
        args = {"path": self._task.args["path"], "state": "directory", "mode": "0755"}
        result.update(self._execute_module("ansible.builtin.file", module_args=args, task_vars=task_vars))
        return result
`

func bridgedModules(l *lab) {
	l.write("library/setting.py", settingModule)
	muster := l.comparePython(`setting: {path: "{{ playbook_dir }}/%[1]d", text: "round %[1]d", mode: "0644"}`)
	cmd := l.mitogen(pythonPlay()...)
	if cmd == nil {
		row("Mitogen", "left out; install Debian's ansible-mitogen and ansible-core")
		return
	}
	mitogen := race(1, func() { expectChanges(cmd, 0) })[0]
	row("Mitogen", "%s, %.1fx", mitogen, mitogen.over(muster))
}

func pythonAction(l *lab) {
	l.write("action_plugins/directory.py", directoryAction)
	l.comparePython(`directory: {path: "{{ playbook_dir }}/%d"}`)
}

// pythonPlay has every tool run modules with the system's Python.
func pythonPlay() []string {
	return []string{"-i", "local.ini", "-e", "ansible_python_interpreter=/usr/bin/python3", "site.yml"}
}

// comparePython converges a play of one task, numbered, and then times muster and Ansible on it.
func (l *lab) comparePython(task string) (muster times) {
	var play strings.Builder
	play.WriteString("- hosts: all\n  gather_facts: false\n  tasks:\n")
	for number := range pythonTasks {
		fmt.Fprintf(&play, "    - "+task+"\n", number)
	}
	l.write("site.yml", play.String())
	l.write("local.ini", "localhost ansible_connection=local\n")
	l.write("ansible.cfg", "[connection]\npipelining = true\n")
	ours := func() *exec.Cmd { return l.command("muster", append([]string{"run"}, pythonPlay()...)...) }
	expectChanges(ours(), pythonTasks)
	muster = race(5, func() { expectChanges(ours(), 0) })[0]
	ansible := race(1, func() { expectChanges(l.ansible(pythonPlay()...), 0) })[0]
	row(l.ansibleVersion(), "%s", ansible)
	row("muster", "%s", muster)
	row("ratio", "%.0fx", ansible.over(muster))
	return muster
}

// expectChanges runs a play in which every task must succeed.
func expectChanges(cmd *exec.Cmd, changed int) {
	recap := fmt.Sprintf("ok=%d changed=%d ", pythonTasks, changed)
	if !strings.Contains(strings.Join(strings.Fields(output(cmd)), " "), recap) {
		check(fmt.Errorf("%s: the recap does not say %q", cmd, recap))
	}
}
