package galaxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/lang/yaml"
	"github.com/musterfleet/muster/proto/value"
)

// installInfo is where ansible-galaxy, too, notes a role's version.
const installInfo = "meta/.galaxy_install_info"

// maxRequirements stops dependencies that never end.
const maxRequirements = 5000

func (j *job) installRoles(ctx context.Context, queue []Role) error {
	asked := len(queue)
	seen := map[string]bool{}
	for i := 0; i < len(queue); i++ {
		role := queue[i]
		if seen[role.Name] {
			continue
		}
		seen[role.Name] = true
		if len(seen) > maxRequirements {
			return fmt.Errorf("the roles depend on more than the limit of %d others", maxRequirements)
		}
		needs, err := j.installRole(ctx, role, j.ForceDependencies || j.Force && i < asked)
		if err != nil {
			err = source.At(role.Pos, fmt.Errorf("the role %s could not be installed: %w", role.Name, err))
		}
		if !j.ignoresError(ctx, err) {
			return err
		}
		queue = append(slices.Clip(queue), needs...)
	}
	return nil
}

// installRole returns the roles that this one needs.
func (j *job) installRole(ctx context.Context, role Role, force bool) ([]Role, error) {
	i := slices.IndexFunc(j.RolesPath, func(dir string) bool { return exists(filepath.Join(dir, role.Name)) })
	if i >= 0 && !force {
		dir := filepath.Join(j.RolesPath[i], role.Name)
		info, _ := readYAML(filepath.Join(dir, installInfo)) // A role that was put there by hand has none.
		if have := text(info.Get("version")); role.Version != "" && have != role.Version {
			j.Warn("the role %s is installed as %s, not %s; --force replaces it", role.Name,
				cmp.Or(have, "an unknown version"), role.Version)
		} else {
			j.Say("%s is installed already", describe(role.Name, have))
		}
		return j.dependencies(dir)
	}
	tree, version, err := j.fetchRole(ctx, role)
	if err == nil {
		tree, err = roleRoot(tree)
	}
	if err != nil {
		return nil, err
	}
	info := value.NewMap(2).
		Set("install_date", value.Text(time.Now().UTC().Format(time.ANSIC))).
		Set("version", value.Text(version))
	if err := writeWithin(tree, installInfo, yaml.Format{Flow: yaml.FlowNever}.Emit(info)); err != nil {
		return nil, err
	}
	dir := filepath.Join(j.RolesPath[0], role.Name)
	if exists(dir) && !exists(filepath.Join(dir, "meta")) && !exists(filepath.Join(dir, "tasks")) {
		return nil, fmt.Errorf("%s is in the way, and does not look like a role", dir)
	}
	if err := place(tree, dir); err != nil {
		return nil, err
	}
	j.Say("installed %s in %s", describe(role.Name, version), dir)
	return j.dependencies(dir)
}

// writeWithin does not follow the links of a fetched tree out of it.
func writeWithin(tree, name, content string) error {
	root, err := os.OpenRoot(tree)
	if err != nil {
		return err
	}
	defer root.Close()
	return cmp.Or(root.MkdirAll(filepath.Dir(name), 0o777), root.WriteFile(name, []byte(content), 0o666))
}

func describe(name, version string) string {
	if version == "" {
		return name
	}
	return name + " (" + version + ")"
}

// roleRoot finds the role in an archive, which often wraps it in one directory.
func roleRoot(tree string) (string, error) {
	for _, pattern := range []string{"meta/main.y*ml", "tasks", "*/meta/main.y*ml", "*/tasks"} {
		if found, _ := fs.Glob(os.DirFS(tree), pattern); len(found) > 0 {
			if wrapper, _, _ := strings.Cut(found[0], "/"); pattern[0] == '*' {
				if info, err := os.Lstat(filepath.Join(tree, wrapper)); err != nil || !info.IsDir() {
					continue
				}
				tree = filepath.Join(tree, wrapper)
			}
			return tree, nil
		}
	}
	return "", errors.New("it holds neither meta/main.yml nor tasks")
}

func (j *job) fetchRole(ctx context.Context, role Role) (tree, version string, err error) {
	switch {
	case role.Git:
		tree, err = j.clone(ctx, role.Source, role.Version)
	case strings.Contains(role.Source, "/") || isArchive(role.Source):
		tree, err = j.archive(ctx, role.Source)
	case !strings.Contains(role.Source, "."):
		err = errors.New("a role on Galaxy is called OWNER.NAME")
	default:
		return j.roleFromServers(ctx, role)
	}
	return tree, role.Version, err
}

// roleFromServers takes the role from the first server that gives it.
func (j *job) roleFromServers(ctx context.Context, role Role) (tree, version string, err error) {
	var failures []error
	err = errors.New("there is no server to ask")
	for i, server := range j.apis {
		var address string
		address, version, err = server.findRole(ctx, role)
		if errors.Is(err, errNotFound) {
			continue
		}
		if err == nil {
			tree, err = j.download(ctx, server, address, "")
		}
		if err == nil || ctx.Err() != nil {
			return tree, version, err
		}
		failures = append(failures, err)
		if i < len(j.apis)-1 {
			j.passOver(server, role.Source, err)
		}
	}
	return "", role.Version, cmp.Or(errors.Join(failures...), err)
}

// findRole returns the archive of the wanted version, or else of the newest, or else of the role's branch.
func (a *api) findRole(ctx context.Context, role Role) (address, version string, err error) {
	root, err := a.root(ctx, "v1")
	if err != nil {
		return "", "", err
	}
	dot := strings.LastIndexByte(role.Source, '.')
	query := url.Values{"owner__username": {role.Source[:dot]}, "name": {role.Source[dot+1:]}}
	found, err := getAll[struct {
		ID     int64
		User   string `json:"github_user"`
		Repo   string `json:"github_repo"`
		Branch string `json:"github_branch"`
	}](ctx, a, root+"roles/?"+query.Encode())
	if err != nil || len(found) == 0 {
		return "", "", cmp.Or(err, fmt.Errorf("it was %w on %s", errNotFound, a.URL))
	}
	type release struct {
		Name     string
		Download string `json:"download_url"`
	}
	releases, err := getAll[release](ctx, a, fmt.Sprintf("%sroles/%d/versions/?page_size=50", root, found[0].ID))
	if err != nil {
		return "", "", err
	}
	slices.SortStableFunc(releases, func(a, b release) int { return compareVersions(b.Name, a.Name) })
	chosen := release{Name: cmp.Or(role.Version, found[0].Branch, "master")}
	i := slices.IndexFunc(releases, func(r release) bool { return r.Name == role.Version || role.Version == "" })
	if i >= 0 {
		chosen = releases[i]
	} else if len(releases) > 0 && role.Version != cmp.Or(found[0].Branch, "master") {
		return "", "", fmt.Errorf("%s has no version %s of it; the newest is %s", a.URL, role.Version, releases[0].Name)
	}
	if chosen.Download != "" {
		return resolveURL(root, chosen.Download), chosen.Name, nil
	}
	address, err = url.JoinPath("https://github.com", found[0].User, found[0].Repo, "archive", chosen.Name+".tar.gz")
	return address, chosen.Name, err
}

// dependencies lists the roles that can be fetched among those that a role names.
func (j *job) dependencies(dir string) (needs []Role, err error) {
	if j.NoDependencies {
		return nil, nil
	}
	for _, name := range []string{"main.yml", "main.yaml", "requirements.yml", "requirements.yaml"} {
		root, err := readYAML(filepath.Join(dir, "meta", name))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, err
		}
		list := cmp.Or(root.Get("dependencies"), root.Get("roles"), root)
		for _, n := range list.Items {
			// A bare name is a role of the project, and one with two dots is in a collection.
			role, err := roleAt(n)
			if err == nil &&
				(role.Git || isURL(role.Source) ||
					strings.Count(role.Source, ".") == 1 && !strings.ContainsAny(role.Source, "/{")) {
				needs = append(needs, role)
			}
		}
	}
	return needs, nil
}
