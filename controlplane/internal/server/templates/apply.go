package templates

import (
	"context"
	"database/sql"
	"errors"
	"maps"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/musterfleet/muster/controlplane/internal/server/authz"
	"github.com/musterfleet/muster/controlplane/internal/server/edits"
	"github.com/musterfleet/muster/controlplane/internal/server/rollout"
	"github.com/musterfleet/muster/controlplane/internal/server/store"
	"github.com/musterfleet/muster/controlplane/internal/server/storedsecrets"
	"github.com/musterfleet/muster/controlplane/internal/server/templateinput"
	"github.com/musterfleet/muster/controlplane/internal/server/templates/gitsrc"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

// unchanged is the outcome of saving what is there already.
const unchanged = "unchanged"

var errOnlyChecking = errors.New("nothing is to be changed")

// edit runs a change, and commits it only if every definition still has what it names.
func (s *Service) edit(ctx context.Context, commit bool, change func(*sql.Tx, *apiv1.Definitions) error) error {
	err := s.store.Tx(ctx, func(tx *sql.Tx) error {
		// This row makes edits take turns.
		if _, err := tx.ExecContext(ctx, `UPDATE secrets_key SET name = name`); err != nil {
			return err
		}
		before, err := load(ctx, tx, "", "")
		if err != nil {
			return err
		}
		if err := change(tx, before); err != nil {
			return err
		}
		after, err := load(ctx, tx, "", "")
		if err != nil {
			return err
		}
		if err := checkReferences(after); err != nil || commit {
			return err
		}
		return errOnlyChecking
	})
	if errors.Is(err, errOnlyChecking) {
		return nil
	}
	return err
}

// ApplyDefinitions implements the gRPC service. The message of a fault begins "KIND NAME: ".
func (s *Service) ApplyDefinitions(
	ctx context.Context, request *apiv1.ApplyDefinitionsRequest,
) (*apiv1.ApplyDefinitionsResponse, error) {
	seen := map[string]bool{}
	for _, d := range Each(request.GetDefinitions()) {
		if err := check(d); err != nil {
			return nil, invalid("%.100s: %s", ownerOf(d), err)
		} else if seen[ownerOf(d)] {
			return nil, invalid("%s: it is defined twice", ownerOf(d))
		}
		seen[ownerOf(d)] = true
	}
	for _, p := range request.GetDefinitions().GetProjects() {
		if sourceOf(ctx, p, nil).Confined && gitsrc.IsLocal(p.GetGit()) {
			return nil, invalid("%s: %s", ownerOf(p), gitsrc.ErrLocal)
		}
	}
	warnings, err := s.checkProjects(ctx, request)
	if err != nil {
		return nil, err
	}
	response := &apiv1.ApplyDefinitionsResponse{}
	err = s.edit(ctx, !request.GetCheck(), func(tx *sql.Tx, before *apiv1.Definitions) (err error) {
		response.Changes, err = s.saveAll(ctx, tx, request, before)
		return err
	})
	for _, change := range response.GetChanges() {
		change.Warning = warnings[change.GetKind()+" "+change.GetName()]
		if request.GetCheck() {
			change.Version = ""
		}
	}
	return response, err
}

// saveAll takes the secrets out of the request.
func (s *Service) saveAll(
	ctx context.Context, tx *sql.Tx, request *apiv1.ApplyDefinitionsRequest, before *apiv1.Definitions,
) (changes []*apiv1.DefinitionChange, err error) {
	stored := map[string]Definition{}
	for _, d := range Each(before) {
		stored[ownerOf(d)] = d
	}
	for _, d := range Each(request.GetDefinitions()) {
		earlier := stored[ownerOf(d)]
		switch {
		case earlier != nil && request.GetCreateOnly():
			return nil, status.Errorf(codes.AlreadyExists, "%s: that name is taken", ownerOf(d))
		case earlier == nil && d.GetVersion() != "" && !request.GetCreateOnly():
			return nil, status.Errorf(codes.NotFound, "%s: it has been deleted since you read it", ownerOf(d))
		}
		outcome, err := s.save(ctx, tx, d, earlier)
		if err != nil {
			return nil, err
		}
		changes = append(changes,
			&apiv1.DefinitionChange{Kind: KindOf(d), Name: d.GetName(), Outcome: outcome, Version: d.GetVersion()})
	}
	return changes, nil
}

// takeSecrets moves a definition's secrets out of it. Where it has none, the stored one stands.
func takeSecrets(d Definition, stored map[string]string) map[string]string {
	secrets := map[string]string{}
	take := func(name string, value *string) (missing bool) {
		if *value != "" {
			secrets[name], *value = *value, ""
		} else if stored[name] != "" {
			secrets[name] = stored[name]
		}
		return secrets[name] == ""
	}
	switch d := d.(type) {
	case *apiv1.Credential:
		d.Missing = d.GetFrom() == "" && take(d.GetKind(), &d.Secret)
	case *apiv1.VariableGroup:
		for _, v := range d.GetVariables() {
			v.Missing = templateinput.IsSecret(v) && v.GetFrom() == "" && take(slotOf(v), &v.Value)
		}
	}
	return secrets
}

// slotOf tells a variable from an environment value of the same name.
func slotOf(v *apiv1.Variable) string {
	if templateinput.IsEnvironment(v) {
		return "$" + v.GetName()
	}
	return v.GetName()
}

// save gives d its new version. Before is nil for a new definition.
func (s *Service) save(ctx context.Context, tx *sql.Tx, d, before Definition) (outcome string, err error) {
	history, err := loadHistory(ctx, tx, KindOf(d), d.GetName())
	if err != nil {
		return "", err
	}
	if before != nil {
		if err := history.Check(ownerOf(d), d.GetVersion()); err != nil {
			return "", err
		}
	}
	SetVersion(d, history.Version)
	owner := secretsOwner(ctx, KindOf(d), d.GetName())
	team := authz.TeamOf(ctx)
	stored, err := s.secrets.Read(ctx, tx, owner)
	if err != nil {
		return "", err
	}
	keepReferences(d, before)
	secrets := takeSecrets(d, stored)
	var snapshot sql.NullString
	switch d := d.(type) {
	case *apiv1.Project:
		snapshot = sql.NullString{String: d.GetSnapshot(), Valid: d.GetSnapshot() != ""}
		const find = `SELECT id FROM projects WHERE id = $1 AND team = $2`
		if snapshot.Valid && errors.Is(tx.QueryRowContext(ctx, find, snapshot, team).Scan(new(string)), sql.ErrNoRows) {
			return "", invalid("%s: there is no such snapshot; upload it first", ownerOf(d))
		}
	case *apiv1.Template:
		if err := s.planSchedules(ctx, tx, d); err != nil {
			return "", err
		}
		if err := planNotifications(ctx, tx, d); err != nil {
			return "", err
		}
		earlier, _ := before.(*apiv1.Template)
		if err := signSchedules(ctx, tx, d, earlier); err != nil {
			return "", err
		}
	}
	changes := append(edits.Diff(before, d), newSecrets(secrets, stored)...)
	verb := "create"
	if before != nil {
		verb = "update"
		if len(changes) == 0 && maps.Equal(secrets, stored) {
			return unchanged, nil
		}
	}
	history = history.After(authz.CallerOf(ctx).Name, changes)
	SetVersion(d, history.Version)
	document, err := proto.Marshal(d)
	if err != nil {
		return "", err
	}
	if _, err := tx.ExecContext(ctx, `
		INSERT INTO definitions (kind, name, snapshot, document, team, version, edits)
		VALUES ($1, $2, $3, $4, $5, $6, $7)
		ON CONFLICT (team, kind, name) DO UPDATE
		SET snapshot = excluded.snapshot, document = excluded.document, version = $6, edits = $7`,
		KindOf(d), d.GetName(), snapshot, document, team, history.Version, store.JSON(&history.Edits)); err != nil {
		return "", err
	}
	if err := s.secrets.Replace(ctx, tx, owner, secrets); err != nil {
		return "", err
	}
	return verb + "d", s.trail.Record(ctx, tx, KindOf(d)+"."+verb, d.GetName(), edits.Summary(changes))
}

func newSecrets(secrets, stored map[string]string) (changes []edits.Change) {
	for _, name := range slices.Sorted(maps.Keys(secrets)) {
		if secrets[name] != stored[name] {
			changes = append(changes, edits.Change{Text: "set " + name})
		}
	}
	return changes
}

// refuseInUse names all the definitions that stand in the way of deleting one.
func refuseInUse(users []Definition, kind, name string) error {
	var names []string
	for _, user := range users {
		names = append(names, "the "+ownerOf(user))
	}
	last := len(names) - 1
	if last == 0 {
		return status.Errorf(codes.FailedPrecondition, "%s uses the %s %s; change that first", names[0], kind, name)
	}
	return status.Errorf(codes.FailedPrecondition, "%s and %s use the %s %s; change those first",
		strings.Join(names[:last], ", "), names[last], kind, name)
}

// DeleteDefinition implements the gRPC service.
func (s *Service) DeleteDefinition(
	ctx context.Context, request *apiv1.DeleteDefinitionRequest,
) (*apiv1.DeleteDefinitionResponse, error) {
	kind := request.GetKind()
	name := request.GetName()
	if err := checkKind(kind); err != nil {
		return nil, err
	}
	return &apiv1.DeleteDefinitionResponse{}, s.edit(ctx, true, func(tx *sql.Tx, all *apiv1.Definitions) error {
		if users := UsersOf(all, kind, name); len(users) > 0 {
			return refuseInUse(users, kind, name)
		}
		history, err := loadHistory(ctx, tx, kind, name)
		if err != nil {
			return err
		} else if history.Version == "" {
			return notFoundHere(ctx, tx, kind, name)
		}
		if err := history.Check(kind+" "+name, request.GetVersion()); err != nil {
			return err
		}
		const remove = `DELETE FROM definitions WHERE team = $1 AND kind = $2 AND name = $3`
		if _, err := tx.ExecContext(ctx, remove, authz.TeamOf(ctx), kind, name); err != nil {
			return err
		}
		if kind == KindTemplate {
			if err := s.planSchedules(ctx, tx, &apiv1.Template{Name: name}); err != nil {
				return err
			}
			if err := planNotifications(ctx, tx, &apiv1.Template{Name: name}); err != nil {
				return err
			}
			if err := rollout.DropPasswords(ctx, tx, authz.TeamOf(ctx), name); err != nil {
				return err
			}
			if err := rollout.DropDrift(ctx, tx, authz.TeamOf(ctx), name); err != nil {
				return err
			}
		}
		return errors.Join(storedsecrets.Drop(ctx, tx, secretsOwner(ctx, kind, name)),
			s.trail.Record(ctx, tx, kind+".delete", name, ""))
	})
}
