package templates

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/musterfleet/muster/controlplane/internal/server/authz"
	"github.com/musterfleet/muster/controlplane/internal/server/edits"
	"github.com/musterfleet/muster/controlplane/internal/server/store"
	"github.com/musterfleet/muster/controlplane/internal/server/storedsecrets"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

// The kinds of definition.
const (
	KindCredential = "credential"
	KindProject    = "project"
	KindGroup      = "group"
	KindTemplate   = "template"
)

// Definition is a credential, a project, a variable group or a template.
type Definition interface {
	proto.Message
	GetName() string
	GetDescription() string
	GetVersion() string
}

// SetVersion gives a definition the version that it has, or that an edit of it was made from.
func SetVersion(d Definition, version string) {
	m := d.ProtoReflect()
	m.Set(m.Descriptor().Fields().ByName("version"), protoreflect.ValueOfString(version))
}

// Only returns a set of one definition.
func Only(d Definition) *apiv1.Definitions {
	all := &apiv1.Definitions{}
	switch d := d.(type) {
	case *apiv1.Credential:
		all.Credentials = append(all.Credentials, d)
	case *apiv1.Project:
		all.Projects = append(all.Projects, d)
	case *apiv1.VariableGroup:
		all.Groups = append(all.Groups, d)
	case *apiv1.Template:
		all.Templates = append(all.Templates, d)
	}
	return all
}

// loadHistory returns an empty one for a definition that does not exist.
func loadHistory(ctx context.Context, db store.Querier, kind, name string) (h edits.History, err error) {
	const query = `SELECT version, edits FROM definitions WHERE team = $1 AND kind = $2 AND name = $3`
	err = db.QueryRowContext(ctx, query, authz.TeamOf(ctx), kind, name).Scan(&h.Version, store.JSON(&h.Edits))
	if errors.Is(err, sql.ErrNoRows) {
		return edits.History{}, nil
	}
	return h, err
}

// KindOf names a definition's kind.
func KindOf(d Definition) string {
	switch d.(type) {
	case *apiv1.Credential:
		return KindCredential
	case *apiv1.Project:
		return KindProject
	case *apiv1.VariableGroup:
		return KindGroup
	}
	return KindTemplate
}

func checkKind(kind string) error {
	if !slices.Contains([]string{KindCredential, KindProject, KindGroup, KindTemplate}, kind) {
		return invalid("the kind must be credential, project, group or template, not %.40q", kind)
	}
	return nil
}

// Each lists definitions of all kinds, each after those that it may name.
func Each(all *apiv1.Definitions) []Definition {
	return slices.Concat(widen(all.GetCredentials()), widen(all.GetProjects()), widen(all.GetGroups()),
		widen(all.GetTemplates()))
}

func widen[D Definition](list []D) (wide []Definition) {
	for _, d := range list {
		wide = append(wide, d)
	}
	return wide
}

// ownerOf names a definition in messages.
func ownerOf(d Definition) string { return KindOf(d) + " " + d.GetName() }

// secretsOwner names a definition of the caller's team among the stored secrets.
func secretsOwner(ctx context.Context, kind, name string) string {
	return storedsecrets.OwnerIn(authz.TeamOf(ctx), kind+" "+name)
}

func find[D Definition](list []D, name string) (found D) {
	if i := slices.IndexFunc(list, func(d D) bool { return d.GetName() == name }); i >= 0 {
		return list[i]
	}
	return found
}

func appendNew[M any](list *[]*M) *M {
	*list = append(*list, new(M))
	return (*list)[len(*list)-1]
}

// load takes all kinds or all names where one is empty. Each team has definitions of its own, and so has the server.
func load(ctx context.Context, db store.Querier, kind, name string) (*apiv1.Definitions, error) {
	all := &apiv1.Definitions{}
	found, err := store.Select(ctx, db, func(row store.Row) (d Definition, err error) {
		var kind, version string
		var document []byte
		if err := row.Scan(&kind, &document, &version); err != nil {
			return nil, err
		}
		switch kind {
		case KindCredential:
			d = appendNew(&all.Credentials)
		case KindProject:
			d = appendNew(&all.Projects)
		case KindGroup:
			d = appendNew(&all.Groups)
		default:
			d = appendNew(&all.Templates)
		}
		err = proto.Unmarshal(document, d)
		SetVersion(d, version)
		return d, err
	}, `SELECT kind, document, version FROM definitions WHERE team = $3 AND $1 IN ('', kind) AND $2 IN ('', name)
		ORDER BY lower(name), name`, kind, name, authz.TeamOf(ctx))
	if err == nil && name != "" && len(found) == 0 {
		err = notFoundHere(ctx, db, kind, name)
	}
	return all, err
}

// loadOfTeams lists the teams' definitions for a caller who acts on the whole server, and nothing for any other.
func loadOfTeams(ctx context.Context, db store.Querier, kind, name string) ([]*apiv1.TeamDefinition, error) {
	if caller := authz.CallerOf(ctx); caller.Team != "" || caller.Role == "" {
		return nil, nil
	}
	return store.Select(ctx, db, func(row store.Row) (*apiv1.TeamDefinition, error) {
		d := &apiv1.TeamDefinition{}
		return d, row.Scan(&d.Team, &d.Kind, &d.Name)
	}, `SELECT team, kind, name FROM definitions WHERE team <> '' AND $1 IN ('', kind) AND $2 IN ('', name)
		ORDER BY team, kind, lower(name)`, kind, name)
}

// notFoundHere points to a team that has the name, if the caller may know of it.
func notFoundHere(ctx context.Context, db store.Querier, kind, name string) error {
	elsewhere, err := loadOfTeams(ctx, db, kind, name)
	if err != nil || len(elsewhere) == 0 {
		return cmp.Or(err, notFound(kind, name))
	}
	return status.Errorf(codes.NotFound, "the %s %s belongs to the team %s; see `muster %[1]s list --team %[3]s`",
		kind, name, elsewhere[0].GetTeam())
}

func notFound(kind, name string) error {
	return status.Errorf(codes.NotFound, "there is no %s called %.64q; see `muster %s list`", kind, name, kind)
}

func loadTemplate(ctx context.Context, db store.Querier, name string) (*apiv1.Template, error) {
	if !definitionName.MatchString(name) {
		return nil, notFound(KindTemplate, name)
	}
	found, err := load(ctx, db, KindTemplate, name)
	return find(found.GetTemplates(), name), err
}
