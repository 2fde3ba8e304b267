package accounts

import (
	"cmp"
	"context"
	"database/sql"
	"errors"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/musterfleet/muster/controlplane/internal/server/authz"
	"github.com/musterfleet/muster/controlplane/internal/server/edits"
	"github.com/musterfleet/muster/controlplane/internal/server/store"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

// change is a new value for one column of an account.
type change struct {
	column string
	to     any
	// action and detail are its entry in the audit trail.
	action, detail string
	signsOut       bool
}

func loadHistory(ctx context.Context, db store.Querier, name string) (h edits.History, err error) {
	row := db.QueryRowContext(ctx, `SELECT version, edits FROM users WHERE name = $1`, name)
	err = row.Scan(&h.Version, store.JSON(&h.Edits))
	return h, err
}

// UpdateUser implements the gRPC service.
func (p *Service) UpdateUser(ctx context.Context, request *apiv1.UpdateUserRequest) (*apiv1.UpdateUserResponse, error) {
	if role := request.GetRole(); role != "" && role != NoRole {
		if _, err := authz.ParseRole(role); err != nil {
			return nil, invalid(err)
		}
	}
	var hash string
	if request.GetPassword() != "" {
		var err error
		hash, err = p.hashPassword(ctx, request.GetPassword())
		if err != nil {
			return nil, err
		}
	}
	name := request.GetName()
	response := &apiv1.UpdateUserResponse{}
	return response, p.store.Tx(ctx, func(tx *sql.Tx) error {
		before, err := findUser(ctx, tx, name)
		if err != nil {
			return err
		}
		if before.GetFederated() && request.GetRole()+request.GetPassword() != "" {
			return status.Errorf(codes.FailedPrecondition,
				"%s signs in through OpenID Connect, so has no password here, and the provider's groups decide the role",
				name)
		}
		if err := p.apply(ctx, tx, name, request.GetVersion(), p.changesOf(before, request, hash)); err != nil {
			return err
		}
		if err := keepAnAdmin(ctx, tx, before); err != nil {
			return err
		}
		response.User, err = findUser(ctx, tx, name)
		return err
	})
}

// changesOf leaves out what is so already.
func (p *Service) changesOf(before *apiv1.User, request *apiv1.UpdateUserRequest, hash string) (changes []change) {
	if from, to := cmp.Or(before.GetRole(), NoRole), request.GetRole(); to != "" && to != from {
		c := change{column: "role", to: to, action: "user.update", detail: "role " + from + " → " + to}
		if to == NoRole {
			c.to = ""
		}
		changes = append(changes, c)
	}
	switch {
	case request.Disabled == nil || request.GetDisabled() == before.GetDisabled():
	case request.GetDisabled():
		now := store.At(p.trail.Now())
		changes = append(changes,
			change{column: "disabled_at", to: now, action: "user.update", detail: "disabled", signsOut: true})
	default:
		changes = append(changes,
			change{column: "disabled_at", to: store.Time{}, action: "user.update", detail: "enabled"})
	}
	if hash != "" {
		changes = append(changes, newPassword(hash, "user.password-reset", "password reset"))
	}
	return changes
}

func newPassword(hash, action, detail string) change {
	return change{column: "password_hash", to: hash, action: action, detail: detail, signsOut: true}
}

// apply makes and records the changes, unless they were made from a stale version.
func (p *Service) apply(ctx context.Context, tx *sql.Tx, name, version string, changes []change) error {
	history, err := loadHistory(ctx, tx, name)
	if err != nil {
		return err
	}
	if err := history.Check("account "+name, version); err != nil || len(changes) == 0 {
		return err
	}
	var told []edits.Change
	for _, c := range changes {
		if _, err := tx.ExecContext(ctx, `UPDATE users SET `+c.column+` = $2 WHERE name = $1`, name, c.to); err != nil {
			return err
		}
		if c.signsOut {
			if _, err := tx.ExecContext(ctx, `DELETE FROM sessions WHERE user_name = $1`, name); err != nil {
				return err
			}
		}
		if err := p.trail.RecordIn(ctx, tx, "", c.action, name, c.detail); err != nil {
			return err
		}
		told = append(told, edits.Change{Text: c.detail})
	}
	history = history.After(authz.CallerOf(ctx).Name, told)
	_, err = tx.ExecContext(ctx, `UPDATE users SET version = $2, edits = $3 WHERE name = $1`,
		name, history.Version, store.JSON(&history.Edits))
	return err
}

// ChangePassword implements the gRPC service.
func (p *Service) ChangePassword(
	ctx context.Context, request *apiv1.ChangePasswordRequest,
) (*apiv1.ChangePasswordResponse, error) {
	if err := checkPassword(request.GetPassword()); err != nil {
		return nil, err
	}
	wrong := invalid(errors.New("the present password is wrong"))
	account, err := p.authenticate(ctx, request.GetName(), request.GetPresent(), authz.CallerOf(ctx).Address)
	if errors.Is(err, errWrongPassword) {
		return nil, wrong
	} else if err != nil {
		return nil, err
	}
	hash, err := p.hashPassword(ctx, request.GetPassword())
	if err != nil {
		return nil, err
	}
	return &apiv1.ChangePasswordResponse{}, p.store.Tx(ctx, func(tx *sql.Tx) error {
		// An admin may have reset it while it was checked.
		var same bool
		const query = `SELECT password_hash = $2 FROM users WHERE name = $1`
		if err := tx.QueryRowContext(ctx, query, account.name, account.hash).Scan(&same); err != nil || !same {
			return cmp.Or(err, wrong)
		}
		own := newPassword(hash, "user.password-change", "password changed")
		return p.apply(ctx, tx, account.name, "", []change{own})
	})
}
