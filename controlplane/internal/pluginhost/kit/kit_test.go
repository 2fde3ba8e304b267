package kit

import (
	"go/build"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/musterfleet/muster/controlplane/internal/pluginhost/bundle"
	"github.com/musterfleet/muster/controlplane/internal/release"
)

const repository = "../../../.."

func TestEveryFileThatAnAuthorBuildsIsCarried(t *testing.T) {
	files := carried()
	// Whatever else the patterns catch must be whole too.
	queue := []string{"plugins/sdk", "plugins/sdk/sdktest", "executor/cmd/muster-executor"}
	for name := range files {
		if strings.HasSuffix(name, ".go") && !slices.Contains(queue, path.Dir(name)) {
			queue = append(queue, path.Dir(name))
		}
	}
	everyPlatform := build.Default
	everyPlatform.UseAllFiles = true
	for i := 0; i < len(queue); i++ {
		dir := queue[i]
		found, err := everyPlatform.ImportDir(filepath.Join(repository, dir), 0)
		if err != nil {
			t.Fatal(err)
		}
		for _, name := range slices.Concat(found.GoFiles, found.SFiles, embedded(t, found)) {
			if _, ok := files[path.Join(dir, name)]; !ok {
				t.Errorf("%s/%s is not carried; add it to the patterns in source.go", dir, name)
			}
		}
		for _, imported := range found.Imports {
			next, ours := strings.CutPrefix(imported, musterModule)
			next = path.Join(".", next)
			if ours && !slices.Contains(queue, next) {
				queue = append(queue, next)
			}
		}
	}
}

func embedded(t *testing.T, found *build.Package) (names []string) {
	t.Helper()
	for _, pattern := range found.EmbedPatterns {
		matches, err := filepath.Glob(filepath.Join(found.Dir, pattern))
		if err != nil {
			t.Fatal(err)
		}
		for _, match := range matches {
			names = append(names, strings.TrimPrefix(match, found.Dir+"/"))
		}
	}
	return names
}

func directoryOf(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range files {
		if err := writeFiles(dir, map[string][]byte{name: []byte(text)}); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func read(dir, name string) string {
	data, _ := os.ReadFile(filepath.Join(dir, name))
	return string(data)
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("want an error with %q, got %v", part, err)
	}
}

func TestANewerSDKReplacesTheCopyAndKeepsTheAuthorsOwn(t *testing.T) {
	dir := directoryOf(t, map[string]string{
		"go.mod": "module mine\ngo 1.21\nrequire example.com/own v1.0.0 // Needed.\n" +
			"require " + musterModule + " v0.0.1\nreplace " + musterModule + " v0.0.1 => /gone\n",
		"go.sum":                      "example.com/own v1.0.0 h1:own\n",
		SDKDir + "/" + copyNoticeFile: copyNoticeHead,
		SDKDir + "/removed/since.go":  "package removed",
	})
	wantError(t, MissingSDK(dir), "takes the SDK from /gone")
	chosen, err := chooseSDK("")
	if err != nil {
		t.Fatal(err)
	}
	if err := chosen.attach(dir); err != nil {
		t.Fatal(err)
	}
	for name, parts := range map[string][]string{
		"go.mod": {"v1.0.0 // Needed.", "go " + chosen.goVersion, "muster v" + release.Version, "=> ./" + SDKDir},
		"go.sum": {"h1:own\n", "google.golang.org/grpc "},

		SDKDir + "/plugins/sdk/sdk.go": {read(repository, "plugins/sdk/sdk.go")},
	} {
		for _, part := range parts {
			if !strings.Contains(read(dir, name), part) {
				t.Errorf("%s lacks %q", name, part)
			}
		}
	}
	for _, name := range []string{"removed/since.go", "plugins/sdk/sdk_test.go"} {
		if read(dir, SDKDir+"/"+name) != "" {
			t.Errorf("the copy holds %s", name)
		}
	}
	if err := MissingSDK(dir); err != nil {
		t.Error(err)
	}
}

func TestUpdatingChangesNothingThatIsNotMusters(t *testing.T) {
	for want, files := range map[string]map[string]string{
		"is not a plugin": {"go.mod": "module mine\n"},
		"has no go.mod":   {bundle.ManifestFile: "x"},
		"go.mod:1":        {bundle.ManifestFile: "x", "go.mod": "nonsense\n"},
		"is not a copy":   {bundle.ManifestFile: "x", "go.mod": "module mine\n", SDKDir + "/README.md": "Mine."},
	} {
		dir := directoryOf(t, files)
		wantError(t, UpdateSDK(t.Context(), dir, nil), want)
		entries, _ := os.ReadDir(dir)
		for name, text := range files {
			if read(dir, name) != text || len(entries) != len(files) {
				t.Errorf("%s: %s changed, or it left %v", want, name, entries)
			}
		}
	}
}

func TestScaffoldRefusesBadInputBeforeItWrites(t *testing.T) {
	dir := t.TempDir()
	wantError(t, Scaffold(t.Context(), "tools", dir, "", nil), "is not NAMESPACE.NAME")
	wantError(t, Scaffold(t.Context(), "muster.tools", dir, "", nil), "reserved")
	wantError(t, Scaffold(t.Context(), "acme.tools", dir, t.TempDir(), nil), "is not a checkout")
	wantError(t, Scaffold(t.Context(), "acme.tools", repository, "", nil), "is not empty")
	if left, _ := os.ReadDir(dir); len(left) > 0 {
		t.Errorf("left: %v", left)
	}
}

func TestTheSchemasHoldAllThatTheyImport(t *testing.T) {
	dir := t.TempDir()
	names, err := WriteSchemas(dir)
	if err != nil {
		t.Fatal(err)
	}
	wanted := []string{"muster/plugin/v1/plugin.proto", "muster/executor/v1/executor.proto"}
	for _, name := range names {
		for _, match := range regexp.MustCompile(`import "(muster/.*)"`).FindAllStringSubmatch(read(dir, name), -1) {
			wanted = append(wanted, match[1])
		}
	}
	for _, name := range wanted {
		if got := read(dir, name); got == "" || got != read(repository, "proto/"+name) {
			t.Errorf("%s is missing, or differs", name)
		}
	}
}
