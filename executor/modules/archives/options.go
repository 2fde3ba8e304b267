package archives

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/musterfleet/muster/executor/modules/internal/wildcard"
)

// options say which members are unpacked, under which names, and how.
type options struct {
	include, exclude []string
	transforms       []func(string) string
	strip            int
	top              string

	unanchored, flatten, keepNewer, keepOld, keepDirectories bool
	sameOwner, samePermissions, numericOwner, touch          bool
}

// parseOptions reads extra_opts. The defaults are those of GNU tar.
func parseOptions(args unarchiveArgs) (o options, err error) {
	if len(args.Include) > 0 && len(args.Exclude) > 0 {
		return o, errors.New("parameters are mutually exclusive: include|exclude")
	}
	root := os.Geteuid() == 0
	o = options{
		include:         args.Include,
		exclude:         args.Exclude,
		keepNewer:       args.KeepNewer,
		sameOwner:       root,
		samePermissions: root,
	}
	for words := args.ExtraOpts; len(words) > 0; words = words[1:] {
		name, operand, joined := strings.Cut(words[0], "=")
		if !joined && len(words) > 1 &&
			slices.Contains(
				[]string{
					"--strip-components",
					"--strip",
					"--exclude",
					"--transform",
					"--xform",
					"--add-file",
					"--owner",
					"--group",
				},
				name,
			) {
			words, operand = words[1:], words[1]
		}
		if !strings.HasPrefix(name, "-") {
			name, operand = "--add-file", words[0]
		}
		if err := o.set(name, operand); err != nil {
			return o, fmt.Errorf("extra_opts: %w", err)
		}
	}
	return o, nil
}

func (o *options) set(name, operand string) (err error) {
	switch name {
	case "--strip-components", "--strip":
		o.strip, err = strconv.Atoi(operand)
		if err != nil || o.strip < 0 {
			return fmt.Errorf("%s needs a number, not %q", name, operand)
		}
	case "--exclude":
		o.exclude = append(o.exclude, operand)
	case "--add-file":
		o.include = append(o.include, operand)
	case "--transform", "--xform":
		return o.addTransforms(operand)
	case "--one-top-level":
		o.top = operand
		if operand == "" {
			return errors.New("write --one-top-level=DIRECTORY")
		}
	case "--no-anchored":
		o.unanchored = true
	case "-j":
		o.flatten = true
	case "--keep-newer-files":
		o.keepNewer = true
	case "--skip-old-files", "-n":
		o.keepOld = true
	case "--no-overwrite-dir":
		o.keepDirectories = true
	case "--same-owner", "--no-same-owner", "-o":
		o.sameOwner = name == "--same-owner"
	case "--same-permissions", "--preserve-permissions", "-p", "--no-same-permissions":
		o.samePermissions = name != "--no-same-permissions"
	case "--numeric-owner":
		o.numericOwner = true
	case "--touch", "-m":
		o.touch = true
	case "--wildcards",
		"--overwrite",
		"--keep-directory-symlink",
		"--show-transformed-names",
		"--show-stored-names",
		"--owner",
		"--group",
		"-z",
		"--gzip",
		"--gunzip",
		"--ungzip",
		"-J",
		"--xz",
		"--bzip2",
		"--zstd",
		"-v",
		"--verbose",
		"-q":
		// These ask for what is done anyway, or mean nothing to tar when it unpacks.
	default:
		return fmt.Errorf("%s is not supported; for this option, run tar or unzip with the command module", name)
	}
	return nil
}

// selection picks members by the names that they have in the archive.
type selection struct {
	included []*regexp.Regexp
	excluded *regexp.Regexp
	used     []bool
}

func (o options) selection(zipped bool) (s selection, err error) {
	const anyParent, anyChild = `(?:.*/)?`, `(?:/.*)?`
	compile := func(anchored bool, patterns ...string) (*regexp.Regexp, error) {
		trimmed := make([]string, len(patterns))
		for i, pattern := range patterns {
			trimmed[i] = strings.TrimRight(pattern, "/")
		}
		if anchored {
			return wildcard.Compile(`(?:\./)?`, trimmed, anyChild)
		}
		return wildcard.Compile(anyParent, trimmed, anyChild)
	}
	s.included = make([]*regexp.Regexp, len(o.include))
	s.used = make([]bool, len(o.include))
	for i, pattern := range o.include {
		s.included[i], err = compile(!o.unanchored, pattern)
		if err != nil {
			return s, err
		}
	}
	if len(o.exclude) > 0 {
		s.excluded, err = compile(zipped, o.exclude...)
	}
	return s, err
}

func (s selection) takes(name string) bool {
	taken := len(s.included) == 0
	for i, pattern := range s.included {
		if pattern.MatchString(name) {
			taken, s.used[i] = true, true
		}
	}
	return taken && (s.excluded == nil || !s.excluded.MatchString(name))
}

// rename returns a member's path beneath the destination, or "" if nothing is
// left of it. As with tar, an absolute name loses its first slash.
func (o options) rename(name string) (string, error) {
	renamed := name
	for _, transform := range o.transforms {
		renamed = transform(renamed)
	}
	parts := strings.FieldsFunc(renamed, func(r rune) bool { return r == '/' })
	switch {
	case slices.Contains(parts, ".."):
		return "", fmt.Errorf("the member %q leads outside the destination", name)
	case len(parts) <= o.strip:
		return "", nil
	case o.flatten:
		parts = parts[len(parts)-1:]
	default:
		parts = parts[o.strip:]
	}
	renamed = path.Join(parts...)
	if o.top != "" && !strings.HasPrefix(renamed+"/", o.top+"/") {
		renamed = path.Join("/", o.top, renamed)[1:]
	}
	return cmp.Or(renamed, "."), nil
}
