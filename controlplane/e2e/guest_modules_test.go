package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
)

// inGuestTree runs a command in a throwaway copy of the guest's files, with a network and processes of its own but
// on this machine's kernel, which is far quicker than emulation. The workspace and the shared paths are bound into it.
func inGuestTree(w *workspace, image string, shared []string, command ...string) string {
	w.t.Helper()
	const enter = `
mount -t tmpfs layers "$0" && cd "$0" && mkdir upper work root
mount -t overlay root -o "lowerdir=$1/root,upperdir=upper,workdir=work" root
mount -t proc -o ro proc root/proc && mount -t tmpfs run root/run && mount -t tmpfs shm root/dev/shm
mount --bind -o X-mount.mkdir "$2" root/work && shift 2
while [ "$1" != -- ]; do mount --bind -o ro,X-mount.mkdir "$1" "root$1"; shift; done; shift
ip link set lo up
exec setpriv --bounding-set=-sys_module,-sys_time,-sys_boot,-sys_rawio chroot root \
  env -i -C /work HOME=/root LANG=C.UTF-8 PATH=/usr/sbin:/usr/bin sh -c '"$@"; exit' sh "$@"`
	unshare := []string{"--mount", "--pid", "--net", "--uts", "--ipc", "--kill-child", "sh", "-ec", enter}
	places := append([]string{w.t.TempDir(), image, w.dir}, shared...)
	return w.run(0, "unshare", slices.Concat(unshare, places, []string{"--"}, command)...)
}

// Some cases of the contract need firewalld or SELinux's policy, which no test may install on this machine.
func TestGuestToolsKeepTheContract(t *testing.T) {
	image := guestImage(t)
	w := newWorkspace(t, nil)
	build := exec.Command("go", "test", "-c", "-o", w.path("modules.test"), "./executor/modules")
	build.Dir = repository
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	const start = `cp modules.test /; touch /.guest; exec /modules.test "$@"`
	output := inGuestTree(w, image, nil, "sh", "-ec", start, "sh",
		"-test.v", "-test.run", "Contract/^(firewalld|seboolean|sefcontext|ufw)$")
	wantAll(t, output, "--- PASS: TestConvergenceContract/firewalld/", "--- PASS: TestConvergenceContract/sefcontext/")
	wantNone(t, output, "--- SKIP")
}

// comparedTask is a line of a file in testdata/guest/compared: a task in YAML's flow style. It may end with
// "# differs:" and the keys of its result in which muster means to differ from Ansible, and then must.
type comparedTask struct {
	text    string
	differs []string
}

func readComparedTasks(t *testing.T, path string) (tasks []comparedTask) {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(text)) {
		task, keys, _ := strings.Cut(strings.TrimSpace(line), " # differs:")
		if task != "" && task[0] != '#' {
			tasks = append(tasks, comparedTask{text: task, differs: strings.Fields(keys)})
		}
	}
	return tasks
}

// comparedPlay runs every task whatever becomes of the others, and saves each result as a line of JSON.
func comparedPlay(tasks []comparedTask) string {
	play := "- hosts: all\n  gather_facts: false\n  ignore_errors: true\n" +
		"  collections: [ansible.posix, community.general, community.crypto]\n  tasks:\n"
	results := ""
	for i, task := range tasks {
		play += fmt.Sprintf("    - {%s, register: r%d}\n", task.text, i)
		results += fmt.Sprintf(`{{ r%d | to_json }}\n`, i)
	}
	return play + `    - copy: {dest: "/work/{{ out }}", content: "` + results + `"}` + "\n"
}

// comparedKeys lists what must agree in the results of a task, given Ansible's.
func comparedKeys(task comparedTask, theirs map[string]any) []string {
	if strings.HasPrefix(task.text, "shell:") {
		return []string{"rc", "stdout"}
	}
	keys := []string{"changed", "failed"}
	if theirs["failed"] == true { // muster words its failures in its own way.
		return keys
	}
	ignored := []string{"changed", "failed", "warnings", "deprecations"}
	switch module, _, _ := strings.Cut(task.text, ":"); module {
	case "ufw": // muster lists only the commands that change something.
		ignored = append(ignored, "commands")
	case "openssh_keypair": // Keys are random.
		ignored = append(ignored, "fingerprint", "public_key")
	}
	for key := range theirs {
		if !slices.Contains(ignored, key) {
			keys = append(keys, key)
		}
	}
	return keys
}

// Each list of tasks runs in twin copies of the guest's files, under muster and under Ansible.
func TestGuestToolsUnderMusterAndAnsible(t *testing.T) {
	image := guestImage(t)
	ansible, err := filepath.EvalSymlinks(needAnsible(t))
	if err != nil {
		t.Fatal(err)
	}
	lists, _ := filepath.Glob(guestData + "/compared/*.tasks")
	for _, path := range lists {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".tasks"), func(t *testing.T) {
			tasks := readComparedTasks(t, path)
			w := newWorkspace(t, map[string]string{"play.yml": comparedPlay(tasks)})
			results := func(name string, command ...string) []string {
				command = append(command, "play.yml", "-i", "node,", "-c", "local",
					"-e", "ansible_pipelining=true ansible_python_interpreter=/usr/bin/python3 out="+name)
				output := inGuestTree(w, image, []string{binDir, filepath.Dir(ansible)}, command...)
				lines := strings.Split(strings.TrimSpace(w.read(name)), "\n")
				if len(lines) != len(tasks) {
					t.Fatalf("%d results for %d tasks:\n%s", len(lines), len(tasks), output)
				}
				return lines
			}
			ours := results("ours", binDir+"/muster", "run")
			theirs := results("theirs", ansible+"/ansible-playbook")
			for i, task := range tasks {
				compareResults(t, task, ours[i], theirs[i])
			}
		})
	}
}

func compareResults(t *testing.T, task comparedTask, ourJSON, theirJSON string) {
	t.Helper()
	var ours, theirs map[string]any
	if json.Unmarshal([]byte(ourJSON), &ours) != nil || json.Unmarshal([]byte(theirJSON), &theirs) != nil {
		t.Fatalf("%s\ngave %s and %s", task.text, ourJSON, theirJSON)
	}
	if strings.HasPrefix(task.text, "shell:") && theirs["rc"] != 0.0 {
		t.Errorf("%s\nfailed, so it shows nothing: %v", task.text, theirs["stderr"])
	}
	for _, key := range comparedKeys(task, theirs) {
		if reflect.DeepEqual(ours[key], theirs[key]) == slices.Contains(task.differs, key) {
			t.Errorf("%s\n%s under muster:  %#v (%v)\n%[2]s under Ansible: %#[5]v (%v)",
				task.text, key, ours[key], ours["msg"], theirs[key], theirs["msg"])
		}
	}
}
