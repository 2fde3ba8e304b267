package jinja

import (
	"cmp"
	"io/fs"
	"os"
	"os/user"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/proto/value"
)

// The filters and tests here that look at files look at those of the control plane.

func pathFilters() []spec {
	return []spec{
		{
			"basename",
			"",
			deep,
			onPath(func(p string) string { return p[strings.LastIndexByte(p, '/')+1:] }),
			"Gives the last part of a path.",
		},
		{
			"dirname",
			"",
			deep,
			onPath(func(p string) string { return directory(p, "/") }),
			"Gives a path without its last part.",
		},
		{"normpath", "", deep, onPath(normalPath), "Removes redundant dots and slashes from a path."},
		{"realpath", "", deep, onPath(realPath), "Makes a path absolute, and follows its links."},
		{"relpath", "start?", deep, relativePath, "Gives a path as seen from another."},
		{"splitext", "", deep, splitExtension, "Splits the extension from a path."},
		{"path_join", "", neutral, joinPath, "Joins a list of parts into a path."},
		{"commonpath", "", deep, commonPath, "Gives the longest path that all of a list start with."},
		{"expanduser", "", deep, expanding(expandUser), "Replaces a leading ~ with the home directory."},
		{"expandvars", "", deep, expanding(expandVariables), "Replaces $NAME with the environment variable."},
		{"fileglob", "", deep, fileGlob, "Lists the files that match a pattern."},
		{
			"win_basename",
			"",
			deep,
			onPath(func(p string) string { return p[max(driveLength(p), strings.LastIndexAny(p, `\/`)+1):] }),
			"Gives the last part of a Windows path.",
		},
		{
			"win_dirname",
			"",
			deep,
			onPath(func(p string) string { return p[:driveLength(p)] + directory(p[driveLength(p):], `\/`) }),
			"Gives a Windows path without its last part.",
		},
		{
			"win_splitdrive",
			"",
			deep,
			func(c *call) value.Value { return c.cutAt(driveLength(c.mustBeText(c.in))) },
			"Splits the drive from a Windows path.",
		},
	}
}

// fileReaders are the filters and tests that look at files.
var fileReaders = []string{
	"realpath", "fileglob", "exists", "link_exists", "file", "is_file", "directory", "is_dir", "link", "is_link",
	"same_file", "is_same_file", "mount", "is_mount", "vaulted_file",
}

func pathTests() []spec {
	return []spec{
		{
			"abs is_abs",
			"",
			deep,
			is(func(c *call) bool { return path.IsAbs(c.mustBeText(c.in)) }),
			"The path is absolute.",
		},
		{"exists", "", deep, fileIs(os.Stat, nil), "The path exists."},
		{"link_exists", "", deep, fileIs(os.Lstat, nil), "The path exists, if only as a broken link."},
		{"file is_file", "", deep, fileIs(os.Stat, fs.FileMode.IsRegular), "The path is a regular file."},
		{"directory is_dir", "", deep, fileIs(os.Stat, fs.FileMode.IsDir), "The path is a directory."},
		{
			"link is_link",
			"",
			deep,
			fileIs(os.Lstat, func(m fs.FileMode) bool { return m&fs.ModeSymlink != 0 }),
			"The path is a symbolic link.",
		},
		{
			"same_file is_same_file",
			"f2",
			deep,
			is(func(c *call) bool { return os.SameFile(c.stat(c.in), c.stat(c.args[0])) }),
			"Two paths name one file.",
		},
		{"mount is_mount", "", deep, is(isMount), "The path is a mount point."},
		{"vaulted_file", "", deep, is(isVaultFile), "The file is encrypted with Vault."},
	}
}

func onPath(change func(string) string) func(*call) value.Value {
	return func(c *call) value.Value { return value.Text(change(c.mustBeText(c.in))) }
}

// expanding is onPath for a filter that hands on a path in which there is nothing to expand.
func expanding(expand func(string) string) func(*call) value.Value {
	return func(c *call) value.Value { return keepIfSame(c.in, expand(c.mustBeText(c.in))) }
}

func directory(p, separators string) string {
	head := p[:strings.LastIndexAny(p, separators)+1]
	return cmp.Or(strings.TrimRight(head, separators), head)
}

func driveLength(p string) int {
	if parts := strings.SplitN(strings.ReplaceAll(p, `\`, "/"), "/", 5); len(parts) >= 4 && parts[0]+parts[1] == "" {
		return len(parts[2]) + len(parts[3]) + 3
	} else if len(p) > 1 && p[1] == ':' {
		return 2
	}
	return 0
}

func normalPath(p string) string {
	if strings.HasPrefix(p, "//") && !strings.HasPrefix(p, "///") {
		return "/" + path.Clean(p)
	}
	return path.Clean(p)
}

// realPath follows links as far as the path exists.
func realPath(p string) string {
	p, _ = filepath.Abs(p) // It fails only without a working directory.
	if resolved, err := filepath.EvalSymlinks(p); err == nil {
		return resolved
	} else if parent := filepath.Dir(p); parent != p && p != "" {
		return filepath.Join(realPath(parent), filepath.Base(p))
	}
	return p
}

func relativePath(c *call) value.Value {
	target, err := filepath.Abs(c.mustBeText(c.in))
	c.check(err)
	start, err := filepath.Abs(c.text(0, "."))
	c.check(err)
	relative, err := filepath.Rel(start, target)
	c.check(err)
	return value.Text(relative)
}

func (c *call) cutAt(i int) value.Value {
	return tuple{value.Text(c.bytes()[:i]), value.Text(c.bytes()[i:])}
}

func splitExtension(c *call) value.Value {
	p := c.mustBeText(c.in)
	extension := path.Ext(strings.TrimLeft(p[strings.LastIndexByte(p, '/')+1:], "."))
	return tuple{keepIfSame(c.in, strings.TrimSuffix(p, extension)), value.Text(extension)}
}

func joinPath(c *call) value.Value {
	if isText(c.in) {
		return c.in
	}
	joined := ""
	parts := c.unforced(c.in)
	if len(parts) == 0 {
		return c.fail("path_join needs at least one part")
	}
	for _, item := range parts {
		if part := c.mustBeText(item); joined == "" || path.IsAbs(part) {
			joined = part
		} else {
			joined = strings.TrimSuffix(joined, "/") + "/" + part
		}
	}
	return keepIfSame(parts[len(parts)-1], joined)
}

func commonPath(c *call) value.Value {
	paths, _ := sequence(c.in)
	if len(paths) == 0 {
		return c.fail("commonpath needs a list of paths")
	}
	common := path.Clean(c.mustBeText(paths[0]))
	for _, p := range c.texts(paths) {
		if path.IsAbs(p) != path.IsAbs(common) {
			return c.fail("commonpath cannot mix absolute and relative paths")
		}
		for common != "/" && common != "" && !strings.HasPrefix(path.Clean(p)+"/", common+"/") {
			common = directory(common, "/")
		}
	}
	return value.Text(common)
}

func expandUser(p string) string {
	first, _, _ := strings.Cut(p, "/")
	home := ""
	if first == "~" {
		home, _ = os.UserHomeDir() // A path that cannot be expanded stays as it is.
	} else if name, named := strings.CutPrefix(first, "~"); named {
		if account, err := user.Lookup(name); err == nil {
			home = account.HomeDir
		}
	}
	return cmp.Or(home, first) + p[len(first):]
}

// expandVariables leaves a variable that is not set as it is written.
func expandVariables(p string) string {
	parts := strings.Split(p, "$")
	for i, part := range parts[1:] {
		rest := strings.TrimLeftFunc(part, isWordCharacter)
		name := part[:len(part)-len(rest)]
		if inside, after, closed := strings.Cut(part, "}"); closed && part[0] == '{' {
			name, rest = inside[1:], after
		}
		if text, set := os.LookupEnv(name); set {
			parts[i+1] = text + rest
		} else {
			parts[i+1] = "$" + part
		}
	}
	return strings.Join(parts, "")
}

func fileGlob(c *call) value.Value {
	pattern := c.mustBeText(c.in)
	names, err := filepath.Glob(pattern)
	c.check(err)
	return value.Texts(slices.DeleteFunc(names, func(name string) bool {
		info, err := os.Stat(name)
		return err != nil || !info.Mode().IsRegular() || info.Name()[0] == '.' && path.Base(pattern)[0] != '.'
	}))
}

func fileIs(stat func(string) (fs.FileInfo, error), holds func(fs.FileMode) bool) func(*call) value.Value {
	return is(func(c *call) bool {
		info, err := stat(c.mustBeText(c.in))
		return err == nil && (holds == nil || holds(info.Mode()))
	})
}

func (c *call) stat(p value.Value) fs.FileInfo {
	info, err := os.Stat(c.mustBeText(p))
	c.check(err)
	return info
}

func isMount(c *call) bool {
	info, err := os.Lstat(c.mustBeText(c.in))
	if err != nil || !info.IsDir() {
		return false
	}
	parent := c.stat(value.Text(c.bytes() + "/.."))
	return os.SameFile(info, parent) || info.Sys().(*syscall.Stat_t).Dev != parent.Sys().(*syscall.Stat_t).Dev
}

func isVaultFile(c *call) bool {
	data, err := source.ReadBytes(c.mustBeText(c.in))
	c.check(err)
	return strings.HasPrefix(string(data), "$ANSIBLE_VAULT;")
}
