package e2e

import (
	"os"
	"path/filepath"
	"testing"
)

// TestMoleculeRunsAScenario leaves Molecule's sequence and settings as they are, and gives it all of muster's links.
func TestMoleculeRunsAScenario(t *testing.T) {
	t.Parallel()
	molecule, err := filepath.EvalSymlinks(needProgram(t, "molecule"))
	if err != nil {
		t.Fatal(err)
	}
	w := newWorkspace(t, map[string]string{
		"meta/main.yml":  "galaxy_info: {namespace: acme, role_name: web, author: nobody}",
		"tasks/main.yml": `- copy: {content: "by {{ muster_version }}", dest: "{{ playbook_dir }}/made"}`,
		"molecule/default/molecule.yml": `
driver:
  options: {managed: false, ansible_connection_options: {ansible_connection: local}}
platforms: [{name: instance}]
`,
		"molecule/default/converge.yml": "- {hosts: all, roles: [acme.web]}",
		"molecule/default/verify.yml": `
- hosts: instance
  tasks:
    - assert: {that: (playbook_dir ~ '/made') is file}
`,
	})
	links := t.TempDir()
	for _, name := range []string{"", "-playbook", "-inventory", "-galaxy", "-vault", "-doc", "-pull"} {
		if err := os.Symlink(filepath.Join(binDir, "muster"), filepath.Join(links, "ansible"+name)); err != nil {
			t.Fatal(err)
		}
	}
	// Molecule also calls the ansible-config that was installed with it.
	w.env = append(w.env, "NO_COLOR=1", "PATH="+links+":"+filepath.Dir(molecule)+":"+os.Getenv("PATH"))
	wantAll(t, w.run(0, molecule, "test"), "idempotence] Executed: Successful", "All assertions passed")
	wantAll(t, w.read("molecule/default/made"), "by ")
}
