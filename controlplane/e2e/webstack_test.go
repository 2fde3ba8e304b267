package e2e

import (
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// The example stack leaves twin Debian roots the same under muster and under Ansible.
func TestWebStackMatchesAnsible(t *testing.T) {
	needRoot(t)
	needProgram(t, "debootstrap")
	t.Parallel()
	must := func(text string, err error) string {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return text
	}
	ansible := must(filepath.EvalSymlinks(needProgram(t, "ansible-playbook")))
	stack := must(filepath.Abs(repository + "/examples/webstack"))
	base := must(os.UserCacheDir()) + "/muster/bookworm"
	shared := []string{stack, binDir}
	prepare := "echo force-unsafe-io >/etc/dpkg/dpkg.cfg.d/fast; apt-get update -qq"
	if prefix := filepath.Dir(filepath.Dir(ansible)); prefix == "/usr" {
		prepare += "; apt-get install -qqy --no-install-recommends ansible-core >/dev/null"
	} else {
		shared = append(shared, prefix)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	port := listener.Addr().(*net.TCPAddr).Port
	listener.Close()

	w := newWorkspace(t, nil)
	w.env = append(os.Environ(), "PATH=/usr/sbin:/sbin:"+os.Getenv("PATH"))
	// The roots share the network, so they take turns. The script's arguments are the command.
	converge := func(root string, command ...string) string {
		script := fmt.Sprintf(
			`%s; ANSIBLE_PIPELINING=1 "$@"; http_proxy= python3 -c 'import urllib.request as r; print(r.urlopen("http://127.0.0.1:%d/about.html").read().decode())'`,
			prepare, port)
		return w.run(
			0,
			stack+"/in-root",
			slices.Concat(
				[]string{base, w.path(root)},
				shared,
				[]string{"--", "sh", "-ec", script, "sh"},
				command,
				[]string{
					"-i",
					"node,",
					"-c",
					"local",
					"-e",
					fmt.Sprint("ansible_python_interpreter=/usr/bin/python3 site_port=", port),
					stack + "/site.yml",
				},
			)...)
	}
	ours := converge("muster", binDir+"/muster", "verify")
	wantAll(t, ours, "<h1>About | example.test</h1>", "changed=0 ")
	theirs := converge("ansible", ansible)
	if got, want := changedTasks(ours), changedTasks(theirs); !slices.Equal(got, want) || len(want) < 30 {
		t.Errorf("muster changed\n%s\nand Ansible\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
	got := describeRoot(t, w.path("muster"))
	want := describeRoot(t, w.path("ansible"))
	for path, state := range want {
		if got[path] != state {
			t.Errorf("%s is %q, and under Ansible %q", path, got[path], state)
		}
	}
	if len(got) != len(want) {
		t.Errorf("muster left %d paths, and Ansible %d", len(got), len(want))
	}
}

// changedTasks lists the headings of the first run, once for each change.
func changedTasks(output string) (tasks []string) {
	first, _, _ := strings.Cut(output, "PLAY RECAP")
	heading := ""
	for line := range strings.Lines(first) {
		if strings.HasPrefix(line, "TASK [") || strings.HasPrefix(line, "RUNNING HANDLER [") {
			heading = strings.TrimRight(line, "* \n")
		} else if strings.HasPrefix(line, "changed: ") {
			tasks = append(tasks, heading)
		}
	}
	return tasks
}

// describeRoot maps the paths that the stack manages to their modes, owners and contents.
func describeRoot(t *testing.T, root string) map[string]string {
	t.Helper()
	generated := regexp.MustCompile(`^/etc/(machine-id|ssh/ssh_host_.*)$`)
	dayOfChange := regexp.MustCompile(`(?m)^([^:]*:[^:]*):\d+`)
	state := map[string]string{}
	for _, top := range []string{"/etc", "/home", "/srv"} {
		err := filepath.Walk(root+top, func(path string, info fs.FileInfo, err error) error {
			if err != nil {
				return err
			}
			name := path[len(root):]
			content := []byte(nil)
			if info.Mode().IsRegular() && !generated.MatchString(name) {
				content, err = os.ReadFile(path)
			}
			if strings.HasPrefix(name, "/etc/shadow") {
				content = dayOfChange.ReplaceAll(content, []byte("$1"))
			}
			target, _ := os.Readlink(path) // Only a link has one.
			owner := info.Sys().(*syscall.Stat_t)
			state[name] = fmt.Sprintf("%s %d:%d %s%s", info.Mode(), owner.Uid, owner.Gid, target, content)
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	return state
}
