package packages

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/musterfleet/muster/executor/modules/internal/conffile"
	"github.com/musterfleet/muster/executor/modules/internal/runcmd"
	"github.com/musterfleet/muster/executor/modules/internal/web"
	"github.com/musterfleet/muster/proto/module"
)

const (
	rpmDirectory = "/var/lib/rpm"
	// rpmVersion and rpmFullName are formats for queries.
	rpmVersion  = "%{EPOCHNUM}:%{VERSION}-%{RELEASE}"
	rpmFullName = "%{NAME}-" + rpmVersion + ".%{ARCH}"
)

// rpmDatabase is what rpm has installed under a root.
type rpmDatabase struct {
	node *module.Node
	root string
}

// query returns a line for each package that the words select.
func (r rpmDatabase) query(ctx context.Context, format string, words ...string) (found []string, err error) {
	// The tab tells an answer from "package x is not installed", which goes to the same output.
	argv := []string{"rpm", "--root", r.root, "--query", "--nosignature", "--queryformat", `\t` + format + `\n`}
	result, err := runcmd.Try(ctx, r.node, append(argv, words...)...)
	if err == nil && result.Stdout == "" {
		err = result.Err()
	}
	for _, line := range conffile.Lines(result.Stdout) {
		if answer, is := strings.CutPrefix(line, "\t"); is {
			found = append(found, answer)
		}
	}
	return found, err
}

// installed lists the full names of all packages.
func (r rpmDatabase) installed(ctx context.Context) (names []string, err error) {
	found, err := r.query(ctx, rpmFullName, "--all")
	for _, name := range found {
		if !strings.HasPrefix(name, "gpg-pubkey-") {
			names = append(names, withoutZeroEpoch(name))
		}
	}
	slices.Sort(names)
	return names, err
}

func withoutZeroEpoch(fullName string) string { return strings.Replace(fullName, "-0:", "-", 1) }

// splitFullName takes name-version-release.arch apart. The version keeps its epoch and release.
func splitFullName(fullName string) (name, version string) {
	parts := strings.Split(strings.TrimSuffix(fullName, filepath.Ext(fullName)), "-")
	at := max(1, len(parts)-2)
	return strings.Join(parts[:at], "-"), strings.Join(parts[at:], "-")
}

// planPackages describes the coming and going of packages, given by their full names.
func planPackages(verb string, added, removed []string) (plan module.Plan) {
	namesOf := func(fullNames []string) (names []string) {
		for _, fullName := range fullNames {
			name, _ := splitFullName(fullName)
			names = append(names, name)
		}
		slices.Sort(names)
		return slices.Compact(names)
	}
	coming := namesOf(added)
	if len(coming) > 0 {
		plan = module.Change("%s %s", verb, strings.Join(coming, ", "))
	}
	if going := without(namesOf(removed), coming); len(going) > 0 {
		plan = plan.And(module.Change("remove %s", strings.Join(going, ", ")))
	}
	if !plan.Changes() {
		return plan
	}
	lines := func(names []string) string { return conffile.Join(slices.Sorted(slices.Values(names))) }
	return plan.Showing(conffile.Diff("packages", lines(removed), lines(added)))
}

func splitRPMVersion(text string) (epoch, version, release string) {
	epoch, rest, found := strings.Cut(text, ":")
	if !found {
		epoch, rest = "0", text
	}
	version, release, _ = strings.Cut(rest, "-")
	return epoch, version, release
}

// compareRPMVersions orders two texts of the form [epoch:]version[-release] as rpm does.
func compareRPMVersions(a, b string) int {
	epochA, versionA, releaseA := splitRPMVersion(a)
	epochB, versionB, releaseB := splitRPMVersion(b)
	return cmp.Or(compareSegments(epochA, epochB), compareSegments(versionA, versionB),
		compareSegments(releaseA, releaseB))
}

var rpmSegment = regexp.MustCompile(`[0-9]+|[a-zA-Z]+|[~^]`)

func compareSegments(a, b string) int {
	// A tilde sorts before the end of a version, and a caret between the end and anything else.
	const tilde, end, caret, letters, digits = 0, 1, 2, 3, 4
	kind := func(segment string) int {
		switch {
		case segment == "~":
			return tilde
		case segment == "":
			return end
		case segment == "^":
			return caret
		case segment[0] > '9':
			return letters
		}
		return digits
	}
	segments := func(text string) []string { return append(rpmSegment.FindAllString(text, -1), "") }
	return slices.CompareFunc(segments(a), segments(b), func(x, y string) int {
		if kind(x) == digits && kind(y) == digits {
			x = strings.TrimLeft(x, "0")
			y = strings.TrimLeft(y, "0")
			return cmp.Or(cmp.Compare(len(x), len(y)), cmp.Compare(x, y))
		}
		return cmp.Or(cmp.Compare(kind(x), kind(y)), cmp.Compare(x, y))
	})
}

func missingFile(path, use string) error {
	return &module.Missing{
		Err:  fmt.Errorf("there is no file %s", path),
		Path: path,
		What: "file " + path,
		Then: use + " it",
	}
}

// localRPMs returns an absolute path for each path or URL. What it downloads lasts as long as ctx.
func localRPMs(
	ctx context.Context, node *module.Node, sources []string, validateCerts bool,
) (paths []string, err error) {
	for _, source := range sources {
		path := strings.TrimPrefix(source, "file://")
		if strings.Contains(path, "://") {
			path, err = downloadRPM(ctx, node, source, validateCerts)
		} else if !conffile.Exists(path) {
			err = missingFile(path, "install the package in")
		}
		if err != nil {
			return nil, err
		}
		path, err = filepath.Abs(path)
		if err != nil {
			return nil, err
		}
		paths = append(paths, path)
	}
	return paths, nil
}

func downloadRPM(ctx context.Context, node *module.Node, url string, validateCerts bool) (string, error) {
	file, err := os.CreateTemp("", "muster-*.rpm") // dnf knows a file by its ending.
	if err != nil {
		return "", err
	}
	context.AfterFunc(ctx, func() { os.Remove(file.Name()) })
	err = web.NewRequest(url, validateCerts).CopyTo(ctx, node, file)
	return file.Name(), errors.Join(err, file.Close())
}
