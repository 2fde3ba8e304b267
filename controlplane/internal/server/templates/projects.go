package templates

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/musterfleet/muster/controlplane/internal/server/authz"
	"github.com/musterfleet/muster/controlplane/internal/server/rollout/snapshot"
	"github.com/musterfleet/muster/controlplane/internal/server/templates/gitsrc"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
	journalv1 "github.com/musterfleet/muster/proto/muster/journal/v1"
)

const (
	fetchesAtOnce = 8
	// checkPatience is for all the projects of a request, and less than a client's for a call.
	checkPatience = 50 * time.Second
)

var errSlowCheck = errors.New("git took more than 50s")

// sourceOf is the only way to a repository. A team's admin is not trusted with the server.
func sourceOf(ctx context.Context, p *apiv1.Project, credential *apiv1.Credential) gitsrc.Source {
	return gitsrc.Source{
		Address:    p.GetGit(),
		Ref:        p.GetRef(),
		Credential: credential,
		Confined:   authz.TeamOf(ctx) != "",
	}
}

// trial is a project that is about to be saved.
type trial struct {
	project *apiv1.Project
	// login holds its credential, if it has one, and the store which that comes from.
	login *journalv1.TemplateInputs
}

// checkProjects reads the projects that a request saves, as a launch would. It returns why some could not be read.
func (s *Service) checkProjects(
	ctx context.Context, request *apiv1.ApplyDefinitionsRequest,
) (warnings map[string]string, err error) {
	if len(request.GetDefinitions().GetProjects()) == 0 {
		return map[string]string{}, nil
	}
	// Git must not hold up other edits. So a rehearsal finds the credentials as they will be, and is undone.
	var trials []trial
	err = s.edit(ctx, false, func(tx *sql.Tx, before *apiv1.Definitions) error {
		changes, err := s.saveAll(ctx, tx, proto.CloneOf(request), before)
		if err != nil {
			return err
		}
		trials, warnings, err = s.planTrials(ctx, tx, request, changes)
		return err
	})
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, checkPatience, errSlowCheck)
	defer cancel()
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(fetchesAtOnce)
	for _, t := range trials {
		group.Go(func() error {
			if err := s.try(ctx, t); err != nil {
				return invalid("%s: %s", ownerOf(t.project), status.Convert(err).Message())
			}
			return nil
		})
	}
	return warnings, group.Wait()
}

// planTrials passes over a project that a file merely lists again, so that applying it needs no forge to be up.
func (s *Service) planTrials(
	ctx context.Context, tx *sql.Tx, request *apiv1.ApplyDefinitionsRequest, changes []*apiv1.DefinitionChange,
) (trials []trial, warnings map[string]string, err error) {
	changed := func(kind, name string) bool {
		return slices.ContainsFunc(changes, func(c *apiv1.DefinitionChange) bool {
			return c.GetKind() == kind && c.GetName() == name && c.GetOutcome() != unchanged
		})
	}
	all, err := load(ctx, tx, "", "")
	if err != nil {
		return nil, nil, err
	}
	if err := checkReferences(all); err != nil {
		return nil, nil, err
	}
	warnings = map[string]string{}
	for _, p := range request.GetDefinitions().GetProjects() {
		touched := p.GetVersion() != "" || changed(KindProject, p.GetName()) ||
			changed(KindCredential, p.GetCredential())
		if !touched || p.GetGit() != "" && request.GetNoFetch() {
			continue
		}
		login, err := s.loginOf(ctx, tx, all, p)
		switch {
		case status.Code(err) == codes.FailedPrecondition: // Its secret is to be typed in later.
			warnings[ownerOf(p)] = "not checked: " + status.Convert(err).Message()
		case err != nil:
			return nil, nil, err
		default:
			trials = append(trials, trial{p, login})
		}
	}
	return trials, warnings, nil
}

func (s *Service) loginOf(
	ctx context.Context, tx *sql.Tx, all *apiv1.Definitions, p *apiv1.Project,
) (*journalv1.TemplateInputs, error) {
	login := &journalv1.TemplateInputs{}
	if p.GetCredential() == "" {
		return login, nil
	}
	credential, err := s.unlock(ctx, tx, find(all.GetCredentials(), p.GetCredential()))
	if err != nil {
		return nil, err
	}
	login.Credentials = append(login.Credentials, credential)
	for _, name := range storesNamedBy(nil, credential) {
		store, err := s.unlock(ctx, tx, find(all.GetCredentials(), name))
		if err != nil {
			return nil, err
		}
		login.Stores = append(login.Stores, store)
	}
	return login, nil
}

func (s *Service) try(ctx context.Context, t trial) error {
	if t.project.GetGit() == "" {
		archive, err := s.rollouts.Archive(ctx, t.project.GetSnapshot())
		if err != nil {
			return err
		}
		return snapshot.Check(archive)
	}
	login, err := fillFromStores(ctx, t.login)
	if err != nil {
		return err
	}
	credential := find(login.GetCredentials(), t.project.GetCredential())
	_, _, err = sourceOf(ctx, t.project, credential).Fetch(ctx)
	return err
}

// snapshot returns the id of a project's files as they are now, and notes their commit.
func (s *Service) snapshot(
	ctx context.Context, all *apiv1.Definitions, t *apiv1.Template, launch *apiv1.Launch,
) (id string, err error) {
	p := find(all.GetProjects(), t.GetProject())
	launch.Project = p.GetName()
	if p.GetGit() == "" {
		return s.uploaded(ctx, p, t.GetPlaybook())
	}
	var credential *apiv1.Credential
	if p.GetCredential() != "" {
		credential, err = s.reveal(ctx, find(all.GetCredentials(), p.GetCredential()))
		if err != nil {
			return "", err
		}
	}
	archive, commit, err := sourceOf(ctx, p, credential).Fetch(ctx)
	if errors.Is(err, context.Canceled) {
		return "", err
	} else if err != nil {
		return "", status.Errorf(codes.FailedPrecondition, "the project %s could not be fetched: %s", p.GetName(), err)
	}
	launch.Ref = p.GetRef()
	launch.Commit = commit
	files, err := listFiles(p, archive)
	if err != nil {
		return "", err
	}
	if err := checkPlaybook(p, files, t.GetPlaybook()); err != nil {
		return "", err
	}
	return s.rollouts.Keep(ctx, archive)
}

// uploaded goes into the one folder that holds all of an archive, if that is where the playbook is.
func (s *Service) uploaded(ctx context.Context, p *apiv1.Project, playbook string) (id string, err error) {
	archive, err := s.rollouts.Archive(ctx, p.GetSnapshot())
	if err != nil {
		return "", err
	}
	files, err := listFiles(p, archive)
	if err != nil {
		return "", err
	}
	top := files.TopFolder()
	if top == "" || files.MayHold(playbook) || !files.MayHold(path.Join(top, playbook)) {
		return p.GetSnapshot(), checkPlaybook(p, files, playbook)
	}
	inner, err := snapshot.Within(archive, top)
	if err != nil {
		return "", err
	}
	return s.rollouts.Keep(ctx, inner)
}

func listFiles(p *apiv1.Project, archive []byte) (snapshot.Listing, error) {
	files, err := snapshot.List(archive)
	if err != nil {
		return nil, status.Errorf(codes.FailedPrecondition, "the project %s cannot be read: %s", p.GetName(), err)
	}
	return files, nil
}

// checkPlaybook lets through a name that may be that of a collection's playbook.
func checkPlaybook(p *apiv1.Project, files snapshot.Listing, playbook string) error {
	if extension := path.Ext(playbook); files.MayHold(playbook) || extension != ".yml" && extension != ".yaml" {
		return nil
	}
	names := slices.Sorted(maps.Keys(files))
	hint := didYouMean(playbook, names)
	elsewhere := slices.IndexFunc(names, func(name string) bool { return path.Base(name) == path.Base(playbook) })
	if elsewhere >= 0 {
		hint = fmt.Sprintf("; did you mean %q?", names[elsewhere])
	}
	return status.Errorf(codes.FailedPrecondition, "the project %s has no file %s%s", p.GetName(), playbook, hint)
}
