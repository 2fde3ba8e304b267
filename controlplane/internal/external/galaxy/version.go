package galaxy

import (
	"slices"
	"strings"

	"golang.org/x/mod/semver"

	"github.com/musterfleet/muster/controlplane/internal/lang/source"
)

// versionRange holds conditions that must all be met. An empty one admits any version.
type versionRange []condition

type condition struct{ operator, version string }

func parseRange(text string) (r versionRange, err error) {
	for part := range strings.SplitSeq(text, ",") {
		part = strings.TrimSpace(part)
		version := strings.TrimLeft(part, "<>=! ")
		operator := strings.TrimSpace(strings.TrimSuffix(part, version))
		switch {
		case part == "" || version == "*":
		case !semver.IsValid("v"+version) ||
			!slices.Contains([]string{"", "=", "==", "!=", "<", "<=", ">", ">="}, operator):
			return nil, source.Errorf(source.Pos{}, "%q is not a range of versions", text).
				WithHint(`write it as "1.2.0", or as ">=1.2.0,<2.0.0"`)
		default:
			r = append(r, condition{operator, version})
		}
	}
	return r, nil
}

func (r versionRange) admits(version string) bool {
	return !slices.ContainsFunc(r, func(c condition) bool {
		order := compareVersions(version, c.version)
		return !map[string]bool{
			"": order == 0, "=": order == 0, "==": order == 0, "!=": order != 0, "<": order < 0, "<=": order <= 0,
			">": order > 0, ">=": order >= 0,
		}[c.operator]
	})
}

// pins reports whether the range names one version, which may then be a pre-release.
func (r versionRange) pins() bool {
	return slices.ContainsFunc(r, func(c condition) bool { return strings.Trim(c.operator, "=") == "" })
}

func withV(version string) string { return "v" + strings.TrimPrefix(version, "v") }

func compareVersions(a, b string) int { return semver.Compare(withV(a), withV(b)) }

func isPrerelease(version string) bool { return semver.Prerelease(withV(version)) != "" }
