package facts

import (
	"cmp"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/musterfleet/muster/proto/value"
)

var ansiblePython = flag.String("ansible", "", "as root, prove the expected facts with this Python, which has Ansible")

var distributionFacts = strings.Fields(`distribution os_family distribution_version distribution_major_version
	distribution_minor_version distribution_release distribution_file_variety distribution_file_path
	distribution_file_search_string distribution_file_parsed`)

const askAnsible = `
import encodings.ascii, os, sys
from ansible.module_utils.facts.system.distribution import Distribution


class Module:
    def debug(self, text: str) -> None: ...
    def get_bin_path(self, name: str) -> None: ...


os.chroot(sys.argv[1])
facts = Distribution(Module()).get_distribution_facts()
print("|".join(str(facts.get(name, "-")) for name in sys.argv[2:]))
`

func TestDistributions(t *testing.T) {
	archive, err := txtar.ParseFile("testdata/distributions.txtar")
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	if err := txtar.Write(archive, dir); err != nil {
		t.Fatal(err)
	}
	for _, name := range (&probe{}).list(dir) {
		p := &probe{root: filepath.Join(dir, name), facts: &value.Map{}}
		if got, want := describeSystem(t, p), p.read("/want"); got != want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, want)
		}
	}
}

func describeSystem(t *testing.T, p *probe) string {
	t.Helper()
	if *ansiblePython != "" {
		out, err := exec.Command(*ansiblePython, append([]string{"-c", askAnsible, p.root}, distributionFacts...)...).Output()
		if err != nil {
			t.Fatal(err)
		}
		return strings.TrimSpace(string(out))
	}
	p.distribution()
	var got []string
	for _, name := range distributionFacts {
		switch fact, _ := p.facts.Get(name); fact := fact.(type) {
		case value.Text:
			got = append(got, string(fact))
		case value.Bool:
			got = append(got, value.Repr(fact))
		default:
			got = append(got, "-")
		}
	}
	return strings.Join(got, "|")
}

func systemWith(t *testing.T, name, text string) *probe {
	t.Helper()
	p := &probe{root: t.TempDir(), facts: &value.Map{}}
	if err := cmp.Or(os.Mkdir(p.root+"/etc", 0o755), os.WriteFile(p.root+"/etc/"+name, []byte(text), 0o644)); err != nil {
		t.Fatal(err)
	}
	return p
}

func TestOSReleaseAsWindowsSavesIt(t *testing.T) {
	s := systemWith(t, "os-release", "\ufeffID=ubuntu\r\n\r\nNAME=Ubuntu\r\nVERSION_ID=\"24.04\"\r\nVERSION_CODENAME=noble\r\n").system()
	if s.name != "Ubuntu" || s.version != "24.04" || s.codename != "noble" {
		t.Errorf("got %+v", s)
	}
}

func FuzzSystem(f *testing.F) {
	f.Add("ID=debian\nPRETTY_NAME=\"Debian 12 (bookworm)\"")
	f.Add("openSUSE 13.2 (x86_64)\nCODENAME = x")
	f.Add("(")
	f.Fuzz(func(t *testing.T, text string) {
		for _, name := range []string{"os-release", "redhat-release", "SuSE-release"} {
			if s := systemWith(t, name, text).system(); s.name == "" || s.version == "" {
				t.Errorf("%s gave %+v", name, s)
			}
		}
	})
}
