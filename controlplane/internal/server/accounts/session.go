package accounts

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/musterfleet/muster/controlplane/internal/server/authz"
	"github.com/musterfleet/muster/controlplane/internal/server/store"
)

// SessionLifetime is how long a sign-in lasts.
const SessionLifetime = 12 * time.Hour

// The wrong passwords that may be tried in one window. The tightest limit is on
// the pair, so that a stranger does not easily lock an account's owner out.
const (
	attemptWindow      = 5 * time.Minute
	attemptsPerPair    = 5
	attemptsPerSource  = 30
	attemptsPerAccount = 50
)

var (
	errWrongPassword = status.Error(codes.Unauthenticated, "the name or the password is wrong")
	errLimited       = status.Error(codes.ResourceExhausted,
		"there have been too many attempts; try again in five minutes")
)

type account struct{ name, hash string }

// SignIn returns the secret of a new session.
func (p *Service) SignIn(ctx context.Context, name, password, address string) (session string, err error) {
	defer func() { p.count(err) }()
	a, err := p.authenticate(ctx, name, password, address)
	if err != nil {
		return "", err
	}
	err = p.store.Tx(ctx, func(tx *sql.Tx) error {
		// The password may have been changed while it was checked.
		if same, err := store.Changed(
			tx.ExecContext(ctx, `UPDATE users SET name = name WHERE name = $1 AND password_hash = $2`, a.name,
				a.hash)); err != nil {
			return err
		} else if !same {
			return errWrongPassword
		}
		session, err = p.begin(ctx, tx, a.name, address, "password")
		return err
	})
	return session, err
}

func (p *Service) count(err error) {
	switch {
	case err == nil:
		p.signIns.WithLabelValues("succeeded").Inc()
	case errors.Is(err, errLimited):
		p.signIns.WithLabelValues("limited").Inc()
	default:
		p.signIns.WithLabelValues("refused").Inc()
	}
}

func asUser(ctx context.Context, name, address string) context.Context {
	return authz.WithCaller(ctx, authz.Caller{Name: authz.UserPrefix + name, Role: authz.Viewer, Address: address})
}

// authenticate counts an attempt before it looks at the password, so that many at once are counted too.
func (p *Service) authenticate(ctx context.Context, name, password, address string) (a account, err error) {
	// What was typed as a name may be a password, so only a short digest of it is stored.
	who := authz.Hash(strings.ToLower(name))[:8]
	source := authz.SourceOf(address).String()
	limits := []limit{{source, attemptsPerSource}, {who + " " + source, attemptsPerPair}, {who, attemptsPerAccount}}
	if err := p.store.Tx(ctx, func(tx *sql.Tx) error { return p.attempt(ctx, tx, limits) }); err != nil {
		return a, err
	}
	if isUserName(name) {
		err = p.store.Reader.QueryRowContext(ctx,
			`SELECT name, password_hash FROM users WHERE lower(name) = lower($1) AND disabled_at IS NULL`, name).
			Scan(&a.name, &a.hash)
		if err != nil && !errors.Is(err, sql.ErrNoRows) {
			return a, err
		}
	}
	switch right, err := p.matches(ctx, password, a.hash); {
	case err != nil:
		return a, err
	case right:
		_, err = p.store.DB.ExecContext(ctx,
			`UPDATE sign_in_attempts SET attempts = attempts - 1 WHERE counted_for IN ($1, $2, $3) AND attempts > 0`,
			limits[0].key, limits[1].key, limits[2].key)
		return a, err
	case a.name != "":
		stranger := authz.WithCaller(ctx, authz.Caller{Address: address})
		if err := p.trail.Record(stranger, p.store.DB, "user.wrong-password", a.name, ""); err != nil {
			return a, err
		}
	}
	return a, errWrongPassword
}

type limit struct {
	key  string
	most int
}

// attempt fails past a limit, which undoes the transaction: a refused attempt writes nothing.
func (p *Service) attempt(ctx context.Context, tx *sql.Tx, limits []limit) error {
	now := p.trail.Now()
	if _, err := tx.ExecContext(ctx, `DELETE FROM sign_in_attempts WHERE expires_at <= $1`, store.At(now)); err != nil {
		return err
	}
	for _, l := range limits {
		var attempts int
		err := tx.QueryRowContext(ctx, `
			INSERT INTO sign_in_attempts (counted_for, attempts, expires_at) VALUES ($1, 1, $2)
			ON CONFLICT (counted_for) DO UPDATE SET attempts = sign_in_attempts.attempts + 1 RETURNING attempts`,
			l.key, store.At(now.Add(attemptWindow))).Scan(&attempts)
		if err != nil {
			return err
		} else if attempts > l.most {
			return errLimited
		}
	}
	return nil
}

func (p *Service) begin(ctx context.Context, tx *sql.Tx, name, address, how string) (string, error) {
	u, err := findUser(ctx, tx, name)
	if err != nil {
		return "", err
	}
	if u.GetRole() == "" && len(u.GetTeams()) == 0 {
		return "", errNoRole
	}
	session := rand.Text()
	now := p.trail.Now()
	_, expiredErr := tx.ExecContext(ctx, `DELETE FROM sessions WHERE expires_at <= $1`, store.At(now))
	_, userErr := tx.ExecContext(ctx, `UPDATE users SET signed_in_at = $2 WHERE name = $1`, name, store.At(now))
	_, err = tx.ExecContext(ctx, `INSERT INTO sessions (hash, user_name, expires_at) VALUES ($1, $2, $3)`,
		authz.Hash(session), name, store.At(now.Add(SessionLifetime)))
	return session, errors.Join(expiredErr, userErr, err,
		p.trail.Record(asUser(ctx, name, address), tx, "user.sign-in", name, how))
}

// Identify returns who holds a session, with the role that they have now on the whole server.
// The caller has no name if the session is not good.
func (p *Service) Identify(ctx context.Context, session string) (caller authz.Caller, err error) {
	err = p.store.Reader.QueryRowContext(
		ctx,
		`
		SELECT u.name, u.role, u.identity IS NOT NULL, u.user_groups FROM sessions s
		JOIN users u ON u.name = s.user_name
		WHERE s.hash = $1 AND s.expires_at > $2 AND u.disabled_at IS NULL`,
		authz.Hash(session),
		store.At(p.trail.Now()),
	).Scan(&caller.Name, &caller.Role, &caller.Federated, store.JSON(&caller.Groups))
	if errors.Is(err, sql.ErrNoRows) {
		return authz.Caller{}, nil
	}
	caller.Name = authz.UserPrefix + caller.Name
	return caller, err
}

// SignOut ends a session.
func (p *Service) SignOut(ctx context.Context, session string) error {
	_, err := p.store.DB.ExecContext(ctx, `DELETE FROM sessions WHERE hash = $1`, authz.Hash(session))
	return err
}
