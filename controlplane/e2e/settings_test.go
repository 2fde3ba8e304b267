package e2e

import (
	"encoding/json"
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/musterfleet/muster/controlplane/internal/lang/config"
)

// TestEverySettingIsAccountedFor fails for a setting of Ansible that nobody has decided about.
func TestEverySettingIsAccountedFor(t *testing.T) {
	t.Parallel()
	listed, err := exec.Command(needProgram(t, "ansible-config"), "list", "--format", "json").Output()
	if err != nil {
		t.Fatal(err)
	}
	var settings map[string]struct {
		INI []struct{ Section, Key string }
	}
	if err := json.Unmarshal(listed, &settings); err != nil {
		t.Fatal(err)
	}
	inert, err := os.ReadFile("testdata/inert-settings.txt")
	if err != nil {
		t.Fatal(err)
	}
	known := []string{"defaults.home", "galaxy.disable_gpg_verify"}
	for line := range strings.Lines(string(inert)) {
		if !strings.HasPrefix(line, "#") {
			known = append(known, strings.Fields(line)...)
		}
	}
	for _, setting := range config.Defaults().Table() {
		known = append(known, setting.Section+"."+setting.Key)
	}
	for _, refusal := range slices.Concat(config.Refusals(), config.GalaxyRefusals()) {
		known = append(known, strings.NewReplacer("[", "", "] ", ".").Replace(refusal.Keys[0]))
	}
	for _, setting := range settings {
		for _, place := range setting.INI {
			name := place.Section + "." + place.Key
			matches := func(pattern string) bool {
				matched, _ := path.Match(pattern, name)
				return matched
			}
			if !slices.ContainsFunc(known, matches) {
				t.Errorf("%s is neither honoured, nor refused, nor listed as having no effect", name)
			}
		}
	}
}
