package cli

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/cli/command"
	"github.com/musterfleet/muster/controlplane/internal/external/runcmd"
	"github.com/musterfleet/muster/controlplane/internal/lang/config"
	"github.com/musterfleet/muster/controlplane/internal/pluginhost/bridge"
	"github.com/musterfleet/muster/controlplane/internal/release"
	"github.com/musterfleet/muster/proto/value"
)

// printAnsibleVersion answers --version with the fields of Ansible's, in its order, since roles and tools parse them.
func printAnsibleVersion(app *command.App, name string) error {
	settings, err := config.Load()
	if err != nil {
		return err
	}
	modules := "None"
	if sites := bridge.Sites(); sites != nil {
		modules = filepath.Join(sites[0], "ansible")
	}
	var out strings.Builder
	fmt.Fprintf(&out, "%s [core %d.%d.%d]\n", name, release.AnsibleMajor, release.AnsibleMinor, release.AnsibleRevision)
	for _, field := range [][2]string{
		{"config file", cmp.Or(settings.File, "None")},
		{"configured module search path", value.Repr(value.Texts(settings.Library))},
		{"ansible python module location", modules},
		{"ansible collection location", strings.Join(settings.CollectionsPath, ":")},
		{"executable location", app.Linked.Self},
		{"python version", pythonVersion()},
		{"jinja version", release.Jinja},
		{"pyyaml version", release.PyYAML},
		{"muster version", release.Version},
	} {
		fmt.Fprintf(&out, "  %s = %s\n", field[0], field[1])
	}
	return app.Print(out.String())
}

// pythonVersion describes the interpreter that would run Python plugins.
func pythonVersion() string {
	python := bridge.Python()
	if python == "" {
		return "None"
	}
	const program = "import sys; print(sys.version)"
	version, err := runcmd.Run(context.Background(), "", nil, python, "-I", "-S", "-c", program)
	if err != nil {
		return "None"
	}
	return strings.ReplaceAll(version, "\n", "") + " (" + python + ")"
}
