package fleet

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"unicode"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const (
	maxNameLength = 253
	maxTextLength = 1024
	// maxTraits bounds a node's groups, and its labels.
	maxTraits = 100

	letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_"
	digits  = "0123456789"
)

func invalid(format string, args ...any) error {
	return status.Errorf(codes.InvalidArgument, format, args...)
}

// hasOnlyCharacters reports whether name has one of first, and then only first and rest.
func hasOnlyCharacters(name, first, rest string) bool {
	return name != "" && len(name) <= maxNameLength && strings.Contains(first, name[:1]) &&
		strings.Trim(name, first+rest) == ""
}

// checkNodeName keeps out what would mean something else in a host pattern, a path or a template.
func checkNodeName(name string) error {
	if !hasOnlyCharacters(name, letters+digits, ".-") {
		return invalid("%.64q cannot name a node; use up to %d letters, digits, dots, dashes and underscores", name,
			maxNameLength)
	}
	// A node with such a name would be sent the tasks that are meant for the control plane.
	ip, _ := netip.ParseAddr(name)
	if ip.IsLoopback() || slices.Contains([]string{"localhost", "all", "ungrouped"}, strings.ToLower(name)) {
		return invalid("%s has a meaning of its own in an inventory; give the node another --name", name)
	}
	return nil
}

func checkText(what, text string) error {
	if len(text) > maxTextLength || strings.ContainsFunc(text, unicode.IsControl) {
		return invalid("%s must be one line of at most %d bytes", what, maxTextLength)
	}
	return nil
}

// checkTraits allows only label names that serve as variables, and as Prometheus labels.
func checkTraits(groups []string, labels map[string]string) error {
	if len(groups) > maxTraits || len(labels) > maxTraits {
		return invalid("a node can have at most %d groups and %[1]d labels", maxTraits)
	}
	for _, group := range groups {
		if !hasOnlyCharacters(group, letters+digits, ".-") {
			return invalid("%.64q cannot name a group; use letters, digits, dots, dashes and underscores", group)
		}
		if group == "all" || group == "ungrouped" {
			return invalid("the group %s cannot be granted: it follows from a node's other groups", group)
		}
	}
	for name, text := range labels {
		if !hasOnlyCharacters(name, letters, digits) {
			return invalid(
				"%.64q cannot name a label; use letters, digits and underscores, and do not start with a digit", name)
		}
		if err := checkText("the label "+name, text); err != nil {
			return err
		}
	}
	return nil
}

func distinct(groups []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(groups)))
}

// describeTraits is for the audit trail.
func describeTraits(groups []string, labels map[string]string) string {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(labels)) {
		pairs = append(pairs, name+"="+labels[name])
	}
	return fmt.Sprintf("groups %v, labels %v", groups, pairs)
}
