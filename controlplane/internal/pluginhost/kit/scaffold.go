// Package kit hands out what a plugin's author starts from: a Go module, the SDK, and the schemas of the wire protocol.
package kit

import (
	"context"
	"embed"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/pluginhost/bundle"
	"github.com/musterfleet/muster/controlplane/internal/pluginhost/progress"
	"github.com/musterfleet/muster/controlplane/internal/release"
)

// scaffold holds the files of a new plugin. Their suffix keeps Go's tools off them.
//
//go:embed scaffold/*.tmpl
var scaffold embed.FS

// Scaffold makes in dir a Go module for the plugin called namespace.name. With
// a checkout, the module takes the SDK from there in place of holding a copy.
func Scaffold(ctx context.Context, name, dir, checkout string, display *progress.Display) error {
	namespace, short, _ := strings.Cut(name, ".")
	if !bundle.IsDotted(name, 2) {
		return source.Errorf(source.Pos{}, "%q is not NAMESPACE.NAME, such as acme.tools", name).
			WithHint(bundle.WordRule)
	}
	if err := bundle.CheckNamespace(namespace); err != nil {
		return err
	}
	if entries, _ := os.ReadDir(dir); len(entries) > 0 {
		return fmt.Errorf("%s is not empty; name another directory", dir)
	}
	chosen, err := chooseSDK(checkout)
	if err != nil {
		return err
	}
	files := map[string][]byte{"go.mod": fmt.Appendf(nil, "module %s-%s\n", namespace, short)}
	fill := strings.NewReplacer("PLUGIN_NAMESPACE", namespace, "PLUGIN_NAME", short, "MUSTER_VERSION", release.Version)
	templates, _ := fs.Glob(scaffold, "scaffold/*") // They are compiled in.
	for _, template := range templates {
		text, _ := scaffold.ReadFile(template)
		files[strings.TrimSuffix(path.Base(template), ".tmpl")] = []byte(fill.Replace(string(text)))
	}
	if err := writeFiles(dir, files); err != nil {
		return err
	}
	return chosen.adopt(ctx, dir, display)
}

func writeFiles(dir string, files map[string][]byte) error {
	for name, content := range files {
		target := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(target), 0o777); err != nil {
			return err
		}
		if err := os.WriteFile(target, content, 0o666); err != nil {
			return err
		}
	}
	return nil
}
