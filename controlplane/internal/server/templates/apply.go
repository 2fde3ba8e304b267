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

	"github.com/musterfleet/muster/controlplane/internal/server/rollout"
	"github.com/musterfleet/muster/controlplane/internal/server/store"
	"github.com/musterfleet/muster/controlplane/internal/server/storedsecrets"
	"github.com/musterfleet/muster/controlplane/internal/server/templateinput"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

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
	wanted := Each(request.GetDefinitions())
	seen := map[string]bool{}
	for _, d := range wanted {
		if err := check(d); err != nil {
			return nil, invalid("%.100s: %s", ownerOf(d), err)
		} else if seen[ownerOf(d)] {
			return nil, invalid("%s: it is defined twice", ownerOf(d))
		}
		seen[ownerOf(d)] = true
	}
	response := &apiv1.ApplyDefinitionsResponse{}
	return response, s.edit(ctx, !request.GetCheck(), func(tx *sql.Tx, before *apiv1.Definitions) error {
		stored := map[string]Definition{}
		for _, d := range Each(before) {
			stored[ownerOf(d)] = d
		}
		for _, d := range wanted {
			if request.GetCreateOnly() && stored[ownerOf(d)] != nil {
				return status.Errorf(codes.AlreadyExists, "%s: that name is taken", ownerOf(d))
			}
			outcome, err := s.save(ctx, tx, d, stored[ownerOf(d)])
			if err != nil {
				return err
			}
			response.Changes = append(response.Changes,
				&apiv1.DefinitionChange{Kind: KindOf(d), Name: d.GetName(), Outcome: outcome})
		}
		return nil
	})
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

func (s *Service) save(ctx context.Context, tx *sql.Tx, d, before Definition) (outcome string, err error) {
	stored, err := s.secrets.Read(ctx, tx, ownerOf(d))
	if err != nil {
		return "", err
	}
	keepReferences(d, before)
	secrets := takeSecrets(d, stored)
	var snapshot sql.NullString
	switch d := d.(type) {
	case *apiv1.Project:
		snapshot = sql.NullString{String: d.GetSnapshot(), Valid: d.GetSnapshot() != ""}
		if snapshot.Valid &&
			errors.Is(tx.QueryRowContext(ctx, `SELECT id FROM projects WHERE id = $1`, snapshot).Scan(new(string)),
				sql.ErrNoRows) {
			return "", invalid("%s: there is no such snapshot; upload it first", ownerOf(d))
		}
	case *apiv1.Template:
		if err := s.planSchedules(ctx, tx, d); err != nil {
			return "", err
		}
		earlier, _ := before.(*apiv1.Template)
		if err := signSchedules(ctx, tx, d, earlier); err != nil {
			return "", err
		}
	}
	verb := "create"
	if before != nil {
		verb = "update"
		if proto.Equal(d, before) && maps.Equal(secrets, stored) {
			return "unchanged", nil
		}
	}
	document, err := proto.Marshal(d)
	if err != nil {
		return "", err
	}
	if _, err := tx.ExecContext(ctx, `
		INSERT INTO definitions (kind, name, snapshot, document) VALUES ($1, $2, $3, $4)
		ON CONFLICT (kind, name) DO UPDATE SET snapshot = excluded.snapshot, document = excluded.document`, KindOf(d),
		d.GetName(), snapshot, document); err != nil {
		return "", err
	}
	if err := s.secrets.Replace(ctx, tx, ownerOf(d), secrets); err != nil {
		return "", err
	}
	return verb + "d", s.trail.Record(ctx, tx, KindOf(d)+"."+verb, d.GetName(), describeNewSecrets(secrets, stored))
}

func describeNewSecrets(secrets, stored map[string]string) string {
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(secrets)),
		func(name string) bool { return secrets[name] == stored[name] })
	if len(names) == 0 {
		return ""
	}
	return "set " + strings.Join(names, ", ")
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
			return status.Errorf(codes.FailedPrecondition, "the %s uses the %s %s; change that first",
				ownerOf(users[0]), kind, name)
		}
		found, err := store.Changed(
			tx.ExecContext(ctx, `DELETE FROM definitions WHERE kind = $1 AND name = $2`, kind, name))
		if err != nil {
			return err
		} else if !found {
			return notFound(kind, name)
		}
		if kind == KindTemplate {
			if err := s.planSchedules(ctx, tx, &apiv1.Template{Name: name}); err != nil {
				return err
			}
			if err := rollout.DropPasswords(ctx, tx, name); err != nil {
				return err
			}
		}
		return errors.Join(storedsecrets.Drop(ctx, tx, kind+" "+name),
			s.trail.Record(ctx, tx, kind+".delete", name, ""))
	})
}
