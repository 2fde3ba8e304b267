package bundle

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/mod/semver"

	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/lang/yaml"
	"github.com/musterfleet/muster/controlplane/internal/release"
)

// ManifestFile is at the top of a plugin's directory and of its archive.
const ManifestFile = "muster-plugin.yml"

// WordRule is the hint for text that [IsWord] refuses.
const WordRule = "use lower-case letters, digits and _, starting with a letter"

// Manifest is what a plugin's author says about it.
type Manifest struct {
	Namespace string `arg:"namespace,required"`
	Name      string `arg:"name,required"`
	Version   string `arg:"version,required"`
	Summary   string `arg:"summary"`
	// Muster is the range of versions that it needs, as in ">=0.1.0, <2.0.0".
	Muster string `arg:"muster,required"`
	// Environment names the variables that its process gets. A * stands for any text.
	Environment []string `arg:"environment"`
	// Platforms are those that an archive is built for.
	Platforms []string `arg:"platforms" default:"linux-amd64,linux-arm64,darwin-amd64,darwin-arm64"`
	// Redirects lead from an old short name to a short or a qualified one.
	Redirects map[string]string `arg:"redirects"`
	// Deprecations say, for a short name, what to use in its place.
	Deprecations map[string]string `arg:"deprecations"`
}

// FullName is namespace.name.
func (m *Manifest) FullName() string { return m.Namespace + "." + m.Name }

// Redirect returns the qualified name that short has moved to.
func (m *Manifest) Redirect(short string) (string, bool) {
	target, ok := m.Redirects[short]
	if ok && !strings.Contains(target, ".") {
		target = m.FullName() + "." + target
	}
	return target, ok
}

// ReadManifest reads that of the plugin in dir.
func ReadManifest(dir string) (*Manifest, error) {
	file, err := source.Read(filepath.Join(dir, ManifestFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, source.Errorf(source.Pos{}, "%s is not a plugin: it has no %s", dir, ManifestFile).
			WithHint("`muster plugin new NAMESPACE.NAME` makes one")
	} else if err != nil {
		return nil, err
	}
	return ParseManifest(file)
}

// ParseManifest reports every fault of a manifest.
func ParseManifest(file *source.File) (*Manifest, error) {
	m, root, err := parseStored[Manifest](file, "the manifest", "manifest_version")
	if err != nil {
		return nil, err
	}
	if err := errors.Join(m.faults(root)...); err != nil {
		return nil, err
	}
	return &m, nil
}

func (m *Manifest) faults(root *yaml.Node) (errs []error) {
	refuse := func(key, hint, format string, args ...any) {
		errs = append(errs, source.Errorf(root.Get(key).Pos, format, args...).WithHint(hint))
	}
	if err := CheckNamespace(m.Namespace); err != nil {
		refuse("namespace", "", "%s", err)
	}
	if !IsWord(m.Name) {
		refuse("name", WordRule, "%q cannot be a plugin's name", m.Name)
	}
	if !isVersion(m.Version) {
		refuse("version", "write MAJOR.MINOR.PATCH, as in 1.0.0", "%q is not a version", m.Version)
	}
	if within, err := inRange(release.Version, m.Muster); err != nil {
		refuse("muster", `write a range such as ">=0.1.0, <2.0.0"`, "%s", err)
	} else if !within {
		refuse("muster", "use another version of the plugin or of muster", "%s needs muster %s, and this is %s",
			m.FullName(), m.Muster, release.Version)
	}
	for _, pattern := range m.Environment {
		if !IsVariablePattern(pattern) {
			refuse("environment", "write a name, or a pattern such as AWS_*", "%q does not name environment variables",
				pattern)
		}
	}
	for _, platform := range m.Platforms {
		if _, err := parsePlatform(platform); err != nil {
			refuse("platforms", "", "%s", err)
		}
	}
	for _, old := range slices.Sorted(maps.Keys(m.Redirects)) {
		if target, _ := m.Redirect(old); !IsWord(old) || !IsDotted(target, 3) {
			refuse("redirects", "write `old_name: new_name` or `old_name: namespace.plugin.new_name`",
				"%q cannot be redirected to %q", old, m.Redirects[old])
		}
	}
	for _, old := range slices.Sorted(maps.Keys(m.Deprecations)) {
		if !IsWord(old) || m.Deprecations[old] == "" {
			refuse("deprecations", "write `old_name: what to use in its place`",
				"the deprecation of %q needs a short name and some advice", old)
		}
	}
	return errs
}

// CheckNamespace refuses one that is reserved.
func CheckNamespace(namespace string) error {
	if !IsWord(namespace) {
		return fmt.Errorf("%q cannot be a namespace; %s", namespace, WordRule)
	}
	if namespace == "muster" || namespace == "ansible" {
		return fmt.Errorf("the namespace %s is reserved; use your own or your organisation's name", namespace)
	}
	return nil
}

// IsWord reports whether text may be one part of a qualified name.
func IsWord(text string) bool {
	return text != "" && 'a' <= text[0] && text[0] <= 'z' &&
		strings.Trim(text, "abcdefghijklmnopqrstuvwxyz0123456789_") == ""
}

// IsVariablePattern reports whether pattern names some environment variables, and not all of them.
func IsVariablePattern(pattern string) bool {
	fixed := strings.ReplaceAll(pattern, "*", "")
	return fixed != "" && IsWord("x"+strings.ToLower(fixed))
}

// IsDotted reports whether name is so many words, joined by dots.
func IsDotted(name string, parts int) bool {
	words := strings.Split(name, ".")
	return len(words) == parts && !slices.ContainsFunc(words, func(word string) bool { return !IsWord(word) })
}

func isVersion(text string) bool {
	return semver.Canonical("v"+text)+semver.Build("v"+text) == "v"+text
}

// inRange reports whether version meets each of the comparisons that commas separate.
func inRange(version, comparisons string) (bool, error) {
	within := true
	for comparison := range strings.SplitSeq(comparisons, ",") {
		comparison = strings.TrimSpace(comparison)
		bound := strings.TrimLeft(comparison, "<>=!")
		operator, bound := comparison[:len(comparison)-len(bound)], "v"+strings.TrimSpace(bound)
		order := semver.Compare("v"+version, bound)
		answers := map[string]bool{
			">=": order >= 0, ">": order > 0, "<=": order <= 0, "<": order < 0, "==": order == 0, "!=": order != 0,
		}
		met, known := answers[operator]
		if !known || !semver.IsValid(bound) {
			return false, fmt.Errorf("%q is not a comparison with a version", comparison)
		}
		within = within && met
	}
	return within, nil
}
