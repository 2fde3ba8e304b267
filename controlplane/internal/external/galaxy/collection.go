package galaxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/lang/source"
)

// candidate is one version of a collection, wherever it is.
type candidate struct {
	name, version string
	// needs maps the collections that it depends on to ranges.
	needs map[string]string
	// tree holds its files, unless they are still on a server.
	tree      string
	installed bool

	server *api
	// mirrors are the later servers that have the same release.
	mirrors          []*api
	download, digest string
}

var collectionName = regexp.MustCompile(`^[A-Za-z_]\w*\.[A-Za-z_]\w*$`)

func checkCollectionName(name string) error {
	if !collectionName.MatchString(name) {
		return source.Errorf(source.Pos{}, "%q is not the name of a collection", name).
			WithHint("write it as NAMESPACE.NAME")
	}
	return nil
}

func collectionDir(root, name string) string {
	namespace, short, _ := strings.Cut(name, ".")
	return filepath.Join(strings.TrimSuffix(root, "ansible_collections"), "ansible_collections", namespace, short)
}

// readCollection reads the description of a built collection, or of its source.
func readCollection(tree string) (*candidate, error) {
	root, err := readYAML(filepath.Join(tree, "MANIFEST.json"))
	info := root.Get("collection_info")
	if errors.Is(err, fs.ErrNotExist) {
		info, err = readYAML(filepath.Join(tree, "galaxy.yml"))
	}
	if err != nil {
		return nil, err
	}
	c := &candidate{
		name:    text(info.Get("namespace")) + "." + text(info.Get("name")),
		version: text(info.Get("version")),
		tree:    tree,
		needs:   map[string]string{},
	}
	if needs := info.Get("dependencies"); needs != nil {
		for _, pair := range needs.Pairs {
			c.needs[pair.Key.Text] = text(pair.Value)
		}
	}
	return c, checkCollectionName(c.name)
}

// installed returns the copy that a run would use, or nil.
func (j *job) installed(name string) *candidate {
	for _, root := range j.CollectionsPath {
		if c, err := readCollection(collectionDir(root, name)); err == nil {
			c.name, c.installed = name, true
			return c
		}
	}
	return nil
}

// fetchCollections returns what a repository, an archive or a directory holds: one collection, or one in each
// subdirectory.
func (j *job) fetchCollections(ctx context.Context, wanted Collection) (found []*candidate, err error) {
	tree, inner := wanted.Name, "."
	switch wanted.Kind {
	case FromGit:
		repository, fragment, _ := strings.Cut(wanted.Name, "#")
		inner = filepath.Join(".", fragment)
		tree, err = j.clone(ctx, repository, strings.Trim(wanted.Version, "*"))
	case FromURL, FromFile:
		tree, err = j.archive(ctx, wanted.Name)
	}
	if err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(tree)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	entries, err := fs.ReadDir(root.FS(), inner)
	if err != nil {
		return nil, err
	}
	if c, err := readCollection(filepath.Join(tree, inner)); !errors.Is(err, fs.ErrNotExist) {
		return []*candidate{c}, err
	}
	for _, entry := range slices.DeleteFunc(entries, func(entry fs.DirEntry) bool { return !entry.IsDir() }) {
		if c, err := readCollection(filepath.Join(tree, inner, entry.Name())); err == nil {
			found = append(found, c)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	if found == nil {
		return nil, errors.New("it holds neither MANIFEST.json nor galaxy.yml")
	}
	return found, nil
}

func (j *job) installCollections(ctx context.Context, wanted []Collection) error {
	chosen, err := j.resolve(ctx, wanted)
	if err != nil {
		return err
	}
	names := slices.Sorted(maps.Keys(chosen))
	// Nothing is replaced until all has arrived.
	for _, name := range names {
		if c := chosen[name]; c.tree == "" {
			err := j.fromAnyMirror(ctx, c, func() (err error) {
				c.tree, err = j.download(ctx, c.server, c.download, c.digest)
				return err
			})
			if err != nil {
				return fmt.Errorf("the collection %s could not be installed: %w", name, err)
			}
		}
	}
	for _, name := range names {
		c := chosen[name]
		dir := collectionDir(j.CollectionsPath[0], name)
		if c.installed {
			j.Say("%s is installed already", describe(name, c.version))
		} else if err := place(c.tree, dir); err != nil {
			return fmt.Errorf("the collection %s could not be installed: %w", name, err)
		} else {
			j.Say("installed %s in %s", describe(name, c.version), dir)
		}
	}
	return nil
}

func (a *api) versionsURL(ctx context.Context, name string) (string, error) {
	root, err := a.root(ctx, "v3", "v2")
	return root + "collections/" + strings.Replace(name, ".", "/", 1) + "/versions/", err
}

// versions lists a collection's releases, which have yet to be described.
func (a *api) versions(ctx context.Context, name string) (all []*candidate, err error) {
	address, err := a.versionsURL(ctx, name)
	if err != nil {
		return nil, err
	}
	listed, err := getAll[struct{ Version string }](ctx, a, address+"?limit=100")
	for _, entry := range listed {
		all = append(all, &candidate{name: name, version: entry.Version, server: a})
	}
	return all, err
}

// fromAnyMirror describes a release and calls use, with the next mirror for as long as either fails.
func (j *job) fromAnyMirror(ctx context.Context, c *candidate, use func() error) error {
	for {
		err := c.describe(ctx)
		if err == nil {
			err = use()
		}
		if err == nil || len(c.mirrors) == 0 || ctx.Err() != nil {
			return err
		}
		j.passOver(c.server, c.name, err)
		c.server = c.mirrors[0]
		c.mirrors = c.mirrors[1:]
		c.download = ""
	}
}

// describe asks for a release's archive and dependencies.
func (c *candidate) describe(ctx context.Context) error {
	if c.server == nil || c.download != "" {
		return nil
	}
	address, err := c.server.versionsURL(ctx, c.name)
	if err != nil {
		return err
	}
	address += c.version + "/"
	release, err := getJSON[struct {
		Download string `json:"download_url"`
		Artifact struct{ SHA256 string }
		Metadata struct{ Dependencies map[string]string }
	}](ctx, c.server, address)
	if err != nil || release.Download == "" {
		return cmp.Or(err, fmt.Errorf("%s names no archive", address))
	}
	c.download = resolveURL(address, release.Download)
	c.digest = release.Artifact.SHA256
	c.needs = release.Metadata.Dependencies
	return nil
}
