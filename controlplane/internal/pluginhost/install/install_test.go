package install

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/musterfleet/muster/controlplane/internal/pluginhost/bundle"
	"github.com/musterfleet/muster/plugins/std"
	"github.com/musterfleet/muster/proto/action"
	"github.com/musterfleet/muster/proto/value"
)

// archiveOf makes an archive of empty files, whatever size they claim.
func archiveOf(headers ...tar.Header) []byte {
	var out bytes.Buffer
	compressed := gzip.NewWriter(&out)
	archive := tar.NewWriter(compressed)
	for _, header := range headers {
		_ = archive.WriteHeader(&header)
	}
	_ = archive.Close()
	_ = compressed.Close()
	return out.Bytes()
}

func unpackAndInspect(t *testing.T, archive []byte) error {
	t.Helper()
	parent := t.TempDir()
	err := unpack(bytes.NewReader(archive), filepath.Join(parent, "in/side"))
	_ = fs.WalkDir(os.DirFS(parent), ".", func(name string, entry fs.DirEntry, _ error) error {
		inner, inside := strings.CutPrefix(name, "in/side/")
		if !entry.IsDir() && (!inside || !bundle.IsPackageFile(inner) || !entry.Type().IsRegular()) {
			t.Errorf("it wrote %s", name)
		}
		return nil
	})
	return err
}

func TestAnArchiveWritesOnlyAPackagesFiles(t *testing.T) {
	many := make([]tar.Header, maxArchiveEntries+1)
	for i := range many {
		many[i] = tar.Header{Name: "d/", Typeflag: tar.TypeDir}
	}
	for want, headers := range map[string][]tar.Header{
		`"../up" has no place`:                 {{Name: "../up"}},
		`"/muster-plugin.yml" has no place`:    {{Name: "/muster-plugin.yml"}},
		`"resources/../../x.yml" has no place`: {{Name: "resources/../../x.yml"}},
		`"bin/a-b/../../../x" has no place`:    {{Name: "bin/a-b/../../../x"}},
		`"description.binpb" has no place`:     {{Name: bundle.DescriptionFile}},
		`"bin" is a link`:                      {{Name: "bin", Typeflag: tar.TypeSymlink, Linkname: ".."}, {Name: "bin/linux-amd64"}},
		`"LICENSE" is a link`:                  {{Name: "LICENSE", Typeflag: tar.TypeLink, Linkname: "../up"}},
		"twice":                                {{Name: "LICENSE"}, {Name: "./LICENSE"}},
		"limit of 1 GiB":                       {{Name: "LICENSE", Size: 2 << 30}},
		"limit of 1000 entries":                many,
	} {
		wantError(t, unpackAndInspect(t, archiveOf(headers...)), want)
	}
}

func FuzzUnpack(f *testing.F) {
	f.Add("bin/linux-amd64", byte(tar.TypeReg))
	f.Add("../resources/a.yml", byte(tar.TypeSymlink))
	f.Fuzz(func(t *testing.T, name string, kind byte) {
		_ = unpackAndInspect(t, archiveOf(tar.Header{Name: name, Typeflag: kind, Linkname: ".."}))
	})
}

// prebuilt makes a plugin in another language, with a script for each platform.
func prebuilt(t *testing.T, script string) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range map[string]string{bundle.ManifestFile: soundManifest, bundle.BinaryFile(bundle.ThisPlatform()): script, "bin/plan9-mips": script} {
		if err := writePackageFile(dir, name, strings.NewReader(text)); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestPackingIsReproducibleAndKeepsEveryPlatform(t *testing.T) {
	platforms, _ := bundle.ParsePlatforms([]string{bundle.ThisPlatform().String(), "plan9-mips"})
	var archives [2][]byte
	for i := range archives {
		path, err := Pack(t.Context(), prebuilt(t, "x"), t.TempDir(), platforms, nil)
		archives[i], _ = os.ReadFile(path)
		if err != nil || filepath.Base(path) != "acme.tools-1.0.0.tar.gz" {
			t.Fatalf("got %s, %v", path, err)
		}
	}
	out := t.TempDir()
	err := unpack(bytes.NewReader(archives[0]), out)
	if digests, _ := measure(out); err != nil || len(digests) != 3 || !bytes.Equal(archives[0], archives[1]) {
		t.Errorf("got %v, %v", digests, err)
	}
}

func TestAFailedInstallLeavesNothing(t *testing.T) {
	project := Project{Dir: t.TempDir()}
	_, err := project.Install(t.Context(), prebuilt(t, "#!/bin/sh\necho '1|2|unix|/nowhere|grpc'\n"), nil)
	wantError(t, err, "the plugin acme.tools speaks version 2 of the plugin protocol")
	_, err = project.Install(t.Context(), prebuilt(t, "no program"), nil)
	wantError(t, err, "the plugin acme.tools could not be started")
	if left, _ := os.ReadDir(project.Dir); len(left) > 0 {
		t.Errorf("left: %v", left)
	}
}

func TestRestoreNeverRunsABinaryThatDiffersFromTheLock(t *testing.T) {
	project := Project{Dir: t.TempDir()}
	ran := filepath.Join(project.Dir, "ran")
	dir := prebuilt(t, "#!/bin/sh\n: > "+ran+"\n")
	digests, err := measure(dir)
	digests[bundle.BinaryFile(bundle.ThisPlatform())] = "0123"
	pinned := bundle.Lock{Plugins: []bundle.Locked{{Name: "acme.tools", Version: "1.0.0", Source: dir, Files: digests}}}
	if err := errors.Join(err, pinned.Write(project.Dir, t.TempDir())); err != nil {
		t.Fatal(err)
	}
	_, err = project.Restore(t.Context())
	wantError(t, err, "muster.lock records 0123")
	if _, err := os.Stat(ran); err == nil {
		t.Error("the binary ran")
	}
}

func TestOriginsAreRecordedWithoutCredentials(t *testing.T) {
	for given, want := range map[string]string{
		"git+https://bot:token@example.com/a.git#v1": "https://example.com/a.git#v1",
		"git@example.com:a/b.git":                    "git@example.com:a/b.git",
		"ssh://git@example.com/a":                    "ssh://git@example.com/a",
		"/srv/plugins/a#1":                           "../plugins/a#1",
	} {
		if got, err := parseOrigin(".", given).recorded("/srv/site"); got != want || err != nil {
			t.Errorf("%s: got %s, %v", given, got, err)
		}
	}
}

func TestSchemaFaults(t *testing.T) {
	type args struct {
		Port  int    `arg:"port" default:"eighty"`
		State string `arg:"state" default:"up" choices:"present" alias:"port"`
		Name  string `arg:"name,required" default:"x"`
	}
	offer := action.Offer{Kind: action.KindAction, Name: "Bad", Schema: value.SchemaOf[args]()}
	err := errors.Join(SchemaFaults(action.Description{Offers: []action.Offer{offer, offer}})...)
	for _, want := range []string{"cannot be called so", "offered twice", `"port" does not tell`, "integer", "present", "would never apply"} {
		wantError(t, err, want)
	}
}

func TestTheBundledPluginIsDocumented(t *testing.T) {
	description := std.Plugin().Describe()
	if err := errors.Join(append(SchemaFaults(description), DocumentationFaults(description)...)...); err != nil {
		t.Error(err)
	}
}

const soundManifest = "manifest_version: 1\nnamespace: acme\nname: tools\nversion: 1.0.0\nmuster: '>=0.1.0'\n"

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("want an error with %q, got %v", part, err)
	}
}
