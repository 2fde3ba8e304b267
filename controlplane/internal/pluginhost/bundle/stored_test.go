package bundle

import (
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"github.com/musterfleet/muster/controlplane/internal/lang/source"
)

const soundManifest = "manifest_version: 1\nnamespace: acme\nname: tools\nversion: 1.0.0\nmuster: '>=0.1.0'\n"

func fileOf(t *testing.T, text string) *source.File {
	t.Helper()
	file, err := source.NewFile("f.yml", []byte(text))
	if err != nil {
		t.Skip(err)
	}
	return file
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("want an error with %q, got %v", part, err)
	}
}

func TestAManifestAsWindowsSavesIt(t *testing.T) {
	m, err := ParseManifest(fileOf(t, "\ufeff"+strings.ReplaceAll(soundManifest+"\nsummary: café\n", "\n", "\r\n")))
	if err != nil || m.FullName() != "acme.tools" || m.Summary != "café" || len(m.Platforms) != 4 {
		t.Errorf("got %+v, %v", m, err)
	}
}

func TestAFaultyManifestIsRefusedAtItsLine(t *testing.T) {
	for change, want := range map[string]string{
		"manifest_version: 2\nnovelty: 1": "f.yml:6:19: the manifest has manifest_version 2, and this muster reads only up to 1; upgrade muster",
		"manifest_version: one":           "must be a whole number",
		"enviroment: []":                  `did you mean "environment"?`,
		"namespace: muster":               "f.yml:6:12: the namespace muster is reserved",
		"name: ../up":                     "cannot be a plugin's name",
		"version: 1.0":                    "is not a version",
		"muster: '>=99'":                  "acme.tools needs muster >=99, and this is",
		"muster: '>=0.0.1, <0.0.2'":       "needs muster",
		"muster: latest":                  "is not a comparison",
		"environment: ['*']":              "does not name environment variables",
		"environment: ['A[']":             "does not name environment variables",
		"platforms: [linux]":              "is not a platform",
		"redirects: {a: b.c}":             "cannot be redirected",
		"deprecations: {a: ''}":           "needs a short name and some advice",
	} {
		_, err := ParseManifest(fileOf(t, soundManifest+change))
		wantError(t, err, want)
	}
	_, err := ParseManifest(fileOf(t, ""))
	wantError(t, err, "start it with `manifest_version: 1`")
}

func TestAFaultyLockIsRefused(t *testing.T) {
	const entry = "lock_version: 1\nplugins: [{version: 1.0.0, source: s, "
	for text, want := range map[string]string{
		"lock_version: 2": "reads only up to 1",
		entry + "name: ../../etc, sha256: {muster-plugin.yml: a}}]":        "damaged",
		entry + "name: a.b, sha256: {muster-plugin.yml: a, bin/../x: a}}]": "damaged",
		entry + "name: a.b, sha256: {}}]":                                  "damaged",
		entry + "name: a.b}]":                                              "sha256",
	} {
		_, err := parseLock(fileOf(t, text))
		wantError(t, err, want)
	}
}

func TestALockReadsAsItWasWritten(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	// These make text that YAML would take for something else.
	pieces := []string{"0", "7", "e", "1", "no", ": ", " #", "é", "'", "-", "{{", ".", "\n", "~"}
	text := func() (s string) {
		for range 1 + random.IntN(5) {
			s += pieces[random.IntN(len(pieces))]
		}
		return s
	}
	for range 500 {
		var want Lock
		for _, name := range []string{"b.b", "a.a", "b.b"} {
			want.Put(Locked{
				Name:    name,
				Version: text(),
				Source:  text(),
				Commit:  text(),
				Files:   map[string]string{ManifestFile: text()},
			})
		}
		if got, err := parseLock(fileOf(t, want.text())); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("got %+v, %v from\n%s", got, err, want.text())
		}
	}
}

func FuzzStoredFiles(f *testing.F) {
	f.Add(soundManifest + "redirects: {a: b}\nenvironment: [A_*]")
	f.Add("lock_version: 1\nplugins: [{name: a.b, version: 1.0.0, source: s, sha256: {muster-plugin.yml: a}}]")
	f.Fuzz(func(t *testing.T, text string) {
		m, err := ParseManifest(fileOf(t, text))
		if err == nil && strings.ContainsAny(m.FullName()+m.Version, "/\x00") {
			t.Errorf("%+v would name a file elsewhere", m)
		}
		l, _ := parseLock(fileOf(t, text))
		if _, err := parseLock(fileOf(t, l.text())); err != nil {
			t.Errorf("it cannot be written back: %v", err)
		}
	})
}
