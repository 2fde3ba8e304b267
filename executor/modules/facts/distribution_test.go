package facts

import (
	"os"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/musterfleet/muster/proto/value"
)

func TestDistributions(t *testing.T) {
	for want, files := range map[string]map[string]string{
		"Debian|Debian|12.11|12|bookworm": {"os-release": "ID=debian\nVERSION_ID=\"12\"\nVERSION_CODENAME=bookworm", "debian_version": "12.11\n"},
		"Ubuntu|Debian|24.04|24|noble":    {"os-release": "ID=ubuntu\r\nID_LIKE=debian\r\nVERSION_ID=\"24.04\"\r\nVERSION_CODENAME=noble\r\n"},
		"Rocky|RedHat|9.4|9|Blue Onyx":    {"os-release": "ID=\"rocky\"\nVERSION=\"9.4 (Blue Onyx)\"\nVERSION_ID=\"9.4\""},
		"CentOS|RedHat|7.9|7|Core":        {"os-release": "ID=centos\nVERSION=\"7 (Core)\"\nVERSION_ID=7", "redhat-release": "CentOS Linux release 7.9.2009 (Core)"},
		"Alpine|Alpine|3.20.3|3|NA":       {"os-release": "ID=alpine\nVERSION_ID=3.20.3"},
		"openSUSE Leap|Suse|15.6|15|6":    {"os-release": "ID=\"opensuse-leap\"\nVERSION_ID=\"15.6\""},
		"Archlinux|Archlinux|NA|NA|NA":    {"os-release": "ID=arch\nBUILD_ID=rolling"},
		"Derived|Debian|2|2|NA":           {"os-release": "ID=derived\nID_LIKE=\"ubuntu debian\"\nVERSION_ID=2"},
	} {
		p := &probe{root: t.TempDir(), facts: &value.Map{}}
		tree := fstest.MapFS{}
		for name, text := range files {
			tree["etc/"+name] = &fstest.MapFile{Data: []byte(text)}
		}
		if err := os.CopyFS(p.root, tree); err != nil {
			t.Fatal(err)
		}
		p.distribution()
		var got []string
		for name := range strings.FieldsSeq("distribution os_family distribution_version distribution_major_version distribution_release") {
			got = append(got, p.facts.Text(name))
		}
		if strings.Join(got, "|") != want {
			t.Errorf("got %q, want %s", got, want)
		}
	}
}
