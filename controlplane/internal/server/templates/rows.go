package templates

import (
	"context"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/musterfleet/muster/controlplane/internal/server/store"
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

// ownerOf names a definition among the stored secrets and in messages.
func ownerOf(d Definition) string { return KindOf(d) + " " + d.GetName() }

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

// load takes all kinds or all names where one is empty.
func load(ctx context.Context, db store.Querier, kind, name string) (*apiv1.Definitions, error) {
	all := &apiv1.Definitions{}
	found, err := store.Select(ctx, db, func(row store.Row) (d Definition, err error) {
		var kind string
		var document []byte
		if err := row.Scan(&kind, &document); err != nil {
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
		return d, proto.Unmarshal(document, d)
	}, `SELECT kind, document FROM definitions WHERE $1 IN ('', kind) AND $2 IN ('', name) ORDER BY lower(name), name`,
		kind, name)
	if err == nil && name != "" && len(found) == 0 {
		err = notFound(kind, name)
	}
	return all, err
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
