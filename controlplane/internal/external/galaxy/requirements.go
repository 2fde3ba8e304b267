package galaxy

import (
	"cmp"
	"errors"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/lang/yaml"
	"github.com/musterfleet/muster/proto/value/suggest"
)

// maxIncludes bounds files of requirements that include each other.
const maxIncludes = 20

// Requirements is what there is to install.
type Requirements struct {
	Roles       []Role
	Collections []Collection
}

// Role is a request for one role.
type Role struct {
	Pos source.Pos
	// Name is the directory that it gets, and Source a Galaxy name, a URL or a path.
	Name, Source, Version string
	Git                   bool
}

// Kind says where a collection comes from.
type Kind string

// The kinds.
const (
	FromGalaxy  Kind = "galaxy"
	FromGit     Kind = "git"
	FromURL     Kind = "url"
	FromFile    Kind = "file"
	FromDir     Kind = "dir"
	FromSubdirs Kind = "subdirs"
)

// Collection is a request for one collection, or for all those of a repository or a directory.
type Collection struct {
	Pos  source.Pos
	Kind Kind
	// Name is namespace.name for Galaxy, and else a URL or a path.
	Name string
	// Version is a range for Galaxy, and a revision for git.
	Version string
	// Server, if set, is the name or the URL of the only server to ask.
	Server string
}

// Read reads a requirements.yml: a map of roles and collections, or a list of roles.
func Read(path string) (Requirements, error) {
	var r reader
	r.file(path, source.Pos{}, 0)
	return r.Requirements, errors.Join(r.errs...)
}

type reader struct {
	Requirements
	errs []error
}

func (r *reader) failf(pos source.Pos, hint, format string, args ...any) {
	r.errs = append(r.errs, source.Errorf(pos, format, args...).WithHint(hint))
}

func readYAML(path string) (*yaml.Node, error) {
	file, err := source.Read(path)
	if err != nil {
		return nil, err
	}
	return yaml.Parse(file)
}

func (r *reader) file(path string, from source.Pos, depth int) {
	root, err := readYAML(path)
	switch {
	case depth > maxIncludes:
		r.failf(from, "one of them probably includes itself",
			"requirements include each other deeper than the limit of %d", maxIncludes)
	case err != nil:
		r.errs = append(r.errs, source.At(from, err))
	case root.IsNull():
	case root.Kind == yaml.Mapping:
		r.only(root, "roles", "collections")
		r.roles(root.Get("roles"), filepath.Dir(path), depth)
		for _, n := range r.items(root.Get("collections")) {
			r.collection(n)
		}
	default:
		r.roles(root, filepath.Dir(path), depth)
	}
}

func (r *reader) items(n *yaml.Node) []*yaml.Node {
	if n.IsNull() {
		return nil
	}
	if n.Kind != yaml.Sequence {
		r.failf(n.Pos, "start each entry with `- `", "roles and collections are lists")
	}
	return n.Items
}

func (r *reader) only(n *yaml.Node, known ...string) {
	for _, pair := range n.Pairs {
		if !slices.Contains(known, pair.Key.Text) {
			r.failf(pair.Key.Pos, cmp.Or(suggest.Hint(pair.Key.Text, known), "use "+strings.Join(known, ", ")),
				"a requirement has no key %q", pair.Key.Text)
		}
	}
}

// text is a scalar as it is written, so that the version 1.10 stays that.
func text(n *yaml.Node) string {
	if n.IsNull() {
		return ""
	}
	return strings.TrimSpace(n.Text)
}

func (r *reader) roles(list *yaml.Node, dir string, depth int) {
	for _, n := range r.items(list) {
		if include := text(n.Get("include")); include != "" {
			if !exists(include) {
				include = filepath.Join(dir, include)
			}
			r.file(include, n.Pos, depth+1)
			continue
		}
		r.only(n, "name", "role", "src", "scm", "version")
		role, err := roleAt(n)
		r.errs = append(r.errs, err)
		if err == nil {
			r.Roles = append(r.Roles, role)
		}
	}
}

// roleAt reads a requirement, or an entry of a role's dependencies.
func roleAt(n *yaml.Node) (Role, error) {
	name := cmp.Or(text(n.Get("name")), text(n.Get("role")))
	src := text(n.Get("src"))
	role := splitRole(cmp.Or(src, name, text(n)))
	role.Pos = n.Pos
	role.Version = cmp.Or(text(n.Get("version")), role.Version)
	if src != "" {
		role.Name = cmp.Or(name, role.Name)
	}
	switch scm := text(n.Get("scm")); {
	case scm == "git":
		role.Git = true
	case scm != "" || strings.HasPrefix(role.Source, "hg+"):
		return role, source.Errorf(n.Pos, "git is the only scm that muster has").
			WithHint("name a git repository or an archive")
	}
	return role, role.check()
}

// ParseRole reads SOURCE[,VERSION[,NAME]].
func ParseRole(spec string) (Role, error) {
	role := splitRole(spec)
	return role, role.check()
}

func splitRole(spec string) Role {
	parts := append(strings.SplitN(spec, ",", 3), "", "")
	role := Role{Version: strings.TrimSpace(parts[1]), Name: strings.TrimSpace(parts[2])}
	role.Source, role.Git = strings.CutPrefix(strings.TrimSpace(parts[0]), "git+")
	onGitHub := strings.HasPrefix(role.Source, "https://github.com/") && !isArchive(role.Source)
	role.Git = role.Git || onGitHub || strings.HasPrefix(role.Source, "git@") || strings.HasSuffix(role.Source, ".git")
	if role.Name == "" {
		role.Name = path.Base(role.Source)
		for _, suffix := range append([]string{".git"}, archiveSuffixes...) {
			role.Name = strings.TrimSuffix(role.Name, suffix)
		}
	}
	return role
}

func (role Role) check() error {
	switch {
	case role.Source == "":
		return source.Errorf(role.Pos, "the entry names no role").WithHint("give it a name or a src")
	case !filepath.IsLocal(role.Name) || filepath.Clean(role.Name) == ".":
		return source.Errorf(role.Pos, "a role cannot be called %q", role.Name).
			WithHint("its name is its directory under the roles path")
	}
	return nil
}

func (r *reader) collection(n *yaml.Node) {
	r.only(n, "name", "version", "source", "type", "signatures")
	if signatures := n.Get("signatures"); !signatures.IsNull() {
		r.failf(signatures.Pos, "remove the key, or install this collection with ansible-galaxy",
			"muster checks digests, not signatures")
	}
	kind := Kind(text(n.Get("type")))
	name := cmp.Or(text(n.Get("name")), text(n))
	server := text(n.Get("source"))
	kinds := []Kind{"", FromGalaxy, FromGit, FromURL, FromFile, FromDir, FromSubdirs}
	if !slices.Contains(kinds, kind) {
		r.failf(n.Get("type").Pos, "use galaxy, git, url, file, dir or subdirs", "a collection has no type %q", kind)
		return
	}
	if server != "" && (name == "" || kind != "" && kind != FromGalaxy) {
		name, server = server, ""
	}
	c := splitCollection(name, kind)
	c.Pos = n.Pos
	c.Server = server
	c.Version = cmp.Or(text(n.Get("version")), c.Version)
	r.Collections, r.errs = append(r.Collections, c), append(r.errs, c.check())
}

// ParseCollection reads NAME[:RANGE], git+URL[#DIRECTORY][,REVISION], a URL or a path.
func ParseCollection(spec string) (Collection, error) {
	c := splitCollection(spec, "")
	return c, c.check()
}

func splitCollection(spec string, kind Kind) Collection {
	c := Collection{Kind: kind, Name: spec}
	switch {
	case kind == FromGit || strings.HasPrefix(spec, "git+") || strings.HasPrefix(spec, "git@"):
		c.Kind = FromGit
		c.Name, c.Version, _ = strings.Cut(strings.TrimPrefix(spec, "git+"), ",")
	case kind != "" && kind != FromGalaxy:
	case isURL(spec):
		c.Kind = FromURL
	case kind == "" && isArchive(spec):
		c.Kind = FromFile
	case kind == "" && strings.Contains(spec, "/"):
		c.Kind = FromDir
	default:
		c.Kind = FromGalaxy
		if i := strings.IndexAny(spec, ":<>=!"); i >= 0 {
			c.Name = spec[:i]
			c.Version = strings.TrimPrefix(spec[i:], ":")
		}
	}
	return c
}

func (c Collection) check() error {
	if c.Kind != FromGalaxy {
		return nil
	}
	_, err := parseRange(c.Version)
	if err = cmp.Or(checkCollectionName(c.Name), err); err != nil {
		return source.At(c.Pos, err)
	}
	return nil
}
