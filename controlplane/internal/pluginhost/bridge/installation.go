package bridge

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/compile/project"
)

// pythonVariable names the Python that has Ansible, where PATH does not lead to it.
const pythonVariable = "MUSTER_ANSIBLE_PYTHON"

const installHint = "install ansible-core on this machine so that `ansible` is on PATH, or set " + pythonVariable +
	" to the Python that has it"

// installation is the user's Ansible.
type installation struct {
	// site holds the package ansible, and is empty if there is none. Python may be there without it.
	python, site string
}

// launcherPython finds the interpreter in a script's first lines. With a long path, pip puts it in the second.
var launcherPython = regexp.MustCompile(`^#!(?:/bin/sh\n'''exec' ["']?| ?\S*/env +| ?)([^\s"']*python[\d.]*)["']?\s`)

// Python returns the interpreter of the user's Ansible, or any Python, or "". It starts none.
func Python() string {
	name := os.Getenv(pythonVariable)
	if script, err := ansibleCommand(); name == "" && err == nil {
		head, _ := project.ReadRange(script, 0, 4096) // What cannot be read names nothing.
		if match := launcherPython.FindSubmatch(head); match != nil {
			name = string(match[1])
		}
	}
	path, _ := exec.LookPath(cmp.Or(name, "python3"))
	return path
}

// commandVariable tells a worker, whose PATH is plain, which Ansible its server has.
const commandVariable = "MUSTER_SERVER_ANSIBLE"

// WorkerEnvironment returns the variables by which a worker finds the Ansible of this process.
func WorkerEnvironment() (environ []string) {
	if name := os.Getenv(pythonVariable); name != "" {
		environ = append(environ, pythonVariable+"="+name)
	}
	if script, err := findAnsible(); err == nil {
		environ = append(environ, commandVariable+"="+script)
	}
	return environ
}

func ansibleCommand() (string, error) {
	// The server's may be out of the reach of the workers' user.
	if script, err := exec.LookPath(os.Getenv(commandVariable)); err == nil {
		return script, nil
	}
	return findAnsible()
}

func findInstallation() installation {
	found := installation{python: Python()}
	if found.python == "" {
		return found
	}
	version := "python3*"
	resolved, err := filepath.EvalSymlinks(found.python)
	if err == nil && strings.HasPrefix(filepath.Base(resolved), "python3.") {
		version = filepath.Base(resolved)
	}
	prefix := filepath.Dir(filepath.Dir(found.python))
	patterns := filepath.SplitList(os.Getenv("PYTHONPATH"))
	if !isFile(filepath.Join(prefix, "pyvenv.cfg")) {
		patterns = append(patterns, project.ExpandHome("~/.local/lib/"+version+"/site-packages"))
	}
	patterns = append(patterns, prefix+"/local/lib*/"+version+"/*-packages", prefix+"/lib*/"+version+"/*-packages",
		prefix+"/lib/python3/dist-packages")
	for _, pattern := range patterns {
		sites, _ := filepath.Glob(pattern)
		at := slices.IndexFunc(sites,
			func(site string) bool { return isFile(filepath.Join(site, "ansible/module_utils/basic.py")) })
		if at >= 0 {
			found.site = sites[at]
			return found
		}
	}
	// Behind a version manager's shim, or in an editable install, only Python itself knows.
	if _, err := ansibleCommand(); err == nil || os.Getenv(pythonVariable) != "" {
		ask := exec.Command(found.python, "-c",
			"import sys; del sys.path[0]; import ansible.module_utils as m; print(m.__path__[0])")
		if said, err := ask.Output(); err == nil {
			found.site = filepath.Dir(filepath.Dir(strings.TrimSpace(string(said))))
		}
	}
	return found
}

var versionLine = regexp.MustCompile(`__version__ = ['"]([^'"]+)`)

// version is that of the user's Ansible, or "".
func (b *Bridge) version() string {
	match := versionLine.FindStringSubmatch(b.source(filepath.Join(b.ansible().site, "ansible/release.py")))
	if match != nil {
		return match[1]
	}
	return ""
}
