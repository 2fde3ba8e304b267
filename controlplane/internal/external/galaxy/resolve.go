package galaxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/lang/source"
)

// maxTries bounds the search for versions that fit together.
const maxTries = 10_000

// demand is one reason to have a collection.
type demand struct {
	Collection
	versions versionRange
	// by is the collection that depends on it; empty for a requirement.
	by string
}

// conflictError says that a choice of versions leads nowhere, so that another is worth trying.
type conflictError struct{ error }

func (e conflictError) Unwrap() error { return e.error }

// resolver picks the newest versions that fit all demands.
type resolver struct {
	*job
	// given holds the collections that a repository, an archive or a directory supplies.
	given  map[string]*candidate
	listed map[string][]*candidate
	chosen map[string]*candidate
	tries  int
}

func (j *job) resolve(ctx context.Context, wanted []Collection) (map[string]*candidate, error) {
	r := &resolver{
		job:    j,
		given:  map[string]*candidate{},
		listed: map[string][]*candidate{},
		chosen: map[string]*candidate{},
	}
	demands, err := r.demands(ctx, wanted, "")
	if err == nil {
		err = r.satisfy(ctx, demands, 0)
	}
	return r.chosen, err
}

func (r *resolver) demands(ctx context.Context, wanted []Collection, by string) (all []demand, err error) {
	for _, one := range wanted {
		if one.Kind == FromGalaxy {
			versions, err := parseRange(one.Version)
			if err = cmp.Or(checkCollectionName(one.Name), err); err != nil {
				return nil, fmt.Errorf("%s: %w", by, err)
			}
			all = append(all, demand{one, versions, by})
			continue
		}
		found, err := r.fetchCollections(ctx, one)
		if err != nil {
			return nil, source.At(one.Pos, fmt.Errorf("the collection %s could not be installed: %w", one.Name, err))
		}
		for _, c := range found {
			r.given[c.name] = c
			all = append(all, demand{Collection: Collection{Pos: one.Pos, Name: c.name}, by: by})
		}
	}
	return all, nil
}

// satisfy satisfies the demands from next on, and takes back a choice that leads to a conflict.
func (r *resolver) satisfy(ctx context.Context, demands []demand, next int) error {
	if next == len(demands) {
		return nil
	}
	name := demands[next].Name
	own := slices.DeleteFunc(slices.Clone(demands), func(d demand) bool { return d.Name != name })
	if c := r.chosen[name]; c != nil {
		if !fits(c, own) {
			return conflict(own)
		}
		return r.satisfy(ctx, demands, next+1)
	}
	var failure error
	// Servers are asked only if what is at hand does not do.
	for _, list := range []func(context.Context, []demand) ([]*candidate, error){r.atHand, r.onServers} {
		candidates, err := list(ctx, own)
		if err != nil {
			return err
		}
		for _, c := range candidates {
			if !fits(c, own) {
				continue
			}
			err := r.choose(ctx, c, demands, next)
			if _, conflicts := errors.AsType[conflictError](err); !conflicts {
				return err
			}
			delete(r.chosen, name)
			failure = cmp.Or(failure, err)
		}
	}
	return cmp.Or(failure, conflict(own))
}

func (r *resolver) choose(ctx context.Context, c *candidate, demands []demand, next int) error {
	r.tries++
	if r.tries > maxTries {
		return fmt.Errorf("no versions that fit together were found within the limit of %d tries; pin some of them",
			maxTries)
	}
	if err := r.fromAnyMirror(ctx, c, func() error { return nil }); err != nil {
		return err
	}
	var needs []Collection
	for _, name := range slices.Sorted(maps.Keys(c.needs)) {
		need := splitCollection(name, "")
		if need.Kind != FromGalaxy && need.Kind != FromGit {
			return fmt.Errorf("%s depends on %q, which is neither a collection's name nor a git repository", c.name,
				name)
		}
		need.Version = cmp.Or(need.Version, c.needs[name])
		if !r.NoDependencies {
			needs = append(needs, need)
		}
	}
	more, err := r.demands(ctx, needs, describe(c.name, c.version))
	if err != nil {
		return err
	}
	r.chosen[c.name] = c
	return r.satisfy(ctx, slices.Concat(demands, more), next+1)
}

func fits(c *candidate, demands []demand) bool {
	// A collection that is still being written may have no version.
	return c.version == "" ||
		!slices.ContainsFunc(demands, func(d demand) bool { return !d.versions.admits(c.version) })
}

func conflict(demands []demand) error {
	var wishes []string
	for _, d := range demands {
		wishes = append(wishes, fmt.Sprintf("%s for %s", cmp.Or(d.Version, "any"), cmp.Or(d.by, "the requirements")))
	}
	return conflictError{
		source.Errorf(demands[0].Pos, "no version of %s is %s", demands[0].Name, strings.Join(wishes, " and ")),
	}
}

func (r *resolver) forced(demands []demand) bool {
	return r.ForceDependencies || r.Force && demands[0].by == ""
}

func (r *resolver) atHand(_ context.Context, demands []demand) ([]*candidate, error) {
	given := r.given[demands[0].Name]
	installed := r.installed(demands[0].Name)
	switch {
	case given != nil && (installed == nil || installed.version != given.version || r.forced(demands) || r.Upgrade):
		return []*candidate{given}, nil
	case installed == nil || r.forced(demands) || r.Upgrade:
		return nil, nil
	}
	return []*candidate{installed}, nil
}

// onServers lists releases from the newest down. Among equals, the first server's comes first.
func (r *resolver) onServers(ctx context.Context, demands []demand) ([]*candidate, error) {
	wanted := demands[0]
	if r.given[wanted.Name] != nil {
		return nil, nil
	}
	if r.listed[wanted.Name] == nil {
		all, err := r.releases(ctx, wanted)
		if err != nil {
			return nil, err
		}
		if installed := r.installed(wanted.Name); installed != nil && r.Upgrade && !r.forced(demands) {
			all = slices.Insert(all, 0, installed)
		}
		slices.SortStableFunc(all, func(a, b *candidate) int { return compareVersions(b.version, a.version) })
		r.listed[wanted.Name] = all
	}
	early := r.Prereleases || slices.ContainsFunc(demands, func(d demand) bool { return d.versions.pins() })
	return slices.DeleteFunc(slices.Clone(r.listed[wanted.Name]),
		func(c *candidate) bool { return isPrerelease(c.version) && !early && !c.installed }), nil
}

// releases asks every server. One that fails matters only if no other has the collection.
func (j *job) releases(ctx context.Context, wanted demand) (all []*candidate, err error) {
	servers := j.serversFor(wanted.Server)
	failures := make([]error, len(servers))
	var asked []string
	byVersion := map[string]*candidate{}
	for i, server := range servers {
		asked = append(asked, server.URL)
		versions, err := server.versions(ctx, wanted.Name)
		if err != nil && !errors.Is(err, errNotFound) {
			failures[i] = err
			continue
		}
		for _, release := range versions {
			if first := byVersion[release.version]; first != nil {
				first.mirrors = append(first.mirrors, server)
				continue
			}
			byVersion[release.version] = release
			all = append(all, release)
		}
	}
	if err := errors.Join(failures...); err != nil && (all == nil || ctx.Err() != nil) {
		return nil, source.At(wanted.Pos, fmt.Errorf("the collection %s could not be looked up: %w", wanted.Name, err))
	}
	if all == nil {
		return nil, conflictError{
			source.Errorf(wanted.Pos, "the collection %s, for %s, was not found on %s", wanted.Name,
				cmp.Or(wanted.by, "the requirements"), strings.Join(asked, " or ")),
		}
	}
	for i, err := range failures {
		if err != nil {
			j.passOver(servers[i], wanted.Name, err)
		}
	}
	return all, nil
}

func (j *job) passOver(server *api, name string, err error) {
	j.Warn("the server %s was passed over for %s: %s", cmp.Or(server.Name, server.URL), name, err)
}

func (j *job) serversFor(named string) []*api {
	if named == "" {
		return j.apis
	}
	for _, known := range j.apis {
		if known.Name == named || strings.TrimSuffix(known.URL, "/") == strings.TrimSuffix(named, "/") {
			return []*api{known}
		}
	}
	return []*api{j.newAPI(Server{URL: named})}
}
