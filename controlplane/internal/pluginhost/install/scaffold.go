package install

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/mod/modfile"

	"github.com/musterfleet/muster/controlplane/internal/external/runcmd"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/pluginhost/bundle"
	"github.com/musterfleet/muster/controlplane/internal/release"
)

const musterModule = "github.com/musterfleet/muster"

// scaffold holds the files of a new plugin. Their suffix keeps Go's tools off them.
//
//go:embed scaffold/*.tmpl
var scaffold embed.FS

// Scaffold makes in dir a Go module for the plugin called namespace.name. With
// a checkout, the module takes the SDK from there in place of this release.
func Scaffold(ctx context.Context, name, dir, checkout string) error {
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
	files, err := moduleFiles(name, checkout)
	if err != nil {
		return err
	}
	fill := strings.NewReplacer("PLUGIN_NAMESPACE", namespace, "PLUGIN_NAME", short, "MUSTER_VERSION", release.Version)
	templates, _ := fs.Glob(scaffold, "scaffold/*") // They are compiled in.
	for _, path := range templates {
		text, _ := scaffold.ReadFile(path)
		files[strings.TrimSuffix(filepath.Base(path), ".tmpl")] = fill.Replace(string(text))
	}
	for file, text := range files {
		if err := writePackageFile(dir, file, strings.NewReader(text)); err != nil {
			return err
		}
	}
	// Unlike `go mod tidy`, this fetches nothing for the tests of dependencies.
	_, err = runcmd.Run(ctx, dir, []string{"GOWORK=off"}, "go", "list", "-mod=mod", "-deps", "-test", ".")
	if err != nil {
		return source.Errorf(source.Pos{}, "%s is written, but its dependencies could not be fetched: %s", dir, err).
			WithHint("run `go mod tidy` there, or start again with --sdk and the path of a checkout of muster")
	}
	return nil
}

func moduleFiles(name, checkout string) (map[string]string, error) {
	goMod := fmt.Sprintf("module %s\n\ngo 1.26.7\n\nrequire %s v%s\n", strings.ReplaceAll(name, ".", "-"), musterModule,
		release.Version)
	if checkout == "" {
		return map[string]string{"go.mod": goMod}, nil
	}
	checkout, err := filepath.Abs(checkout)
	theirMod, modErr := os.ReadFile(filepath.Join(checkout, "go.mod"))
	theirSum, sumErr := os.ReadFile(filepath.Join(checkout, "go.sum"))
	if errors.Join(err, modErr, sumErr) != nil || modfile.ModulePath(theirMod) != musterModule {
		return nil, fmt.Errorf("%s is not a checkout of muster; give --sdk the directory that holds its go.mod",
			checkout)
	}
	goMod += fmt.Sprintf("\nreplace %s => %s\n", musterModule, modfile.AutoQuote(checkout))
	return map[string]string{"go.mod": goMod, "go.sum": string(theirSum)}, nil
}
