// Package accounts keeps the accounts and the sessions of those who use the
// console. All of it is in the database, so any server can take any request.
package accounts

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"net/mail"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/musterfleet/muster/controlplane/internal/server/authz"
	"github.com/musterfleet/muster/controlplane/internal/server/store"
	"github.com/musterfleet/muster/controlplane/internal/server/teams"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

const (
	longestUserName = 128
	longestAddress  = 254
)

var userNameForm = regexp.MustCompile(`^[\pL\pN][\pL\pN_.@+|-]*$`)

func isUserName(name string) bool {
	return utf8.RuneCountInString(name) <= longestUserName && userNameForm.MatchString(name)
}

// isFederatedName also takes the addresses that a provider may give, such as one with an apostrophe.
func isFederatedName(name string) bool {
	address, err := mail.ParseAddress(name)
	isAddress := err == nil && address.Address == name && utf8.RuneCountInString(name) <= longestAddress
	return isAddress || isUserName(name)
}

// nameTaken compares without case in any alphabet, which the database's index does only in ASCII.
func nameTaken(ctx context.Context, tx *sql.Tx, name string) (bool, error) {
	names, err := store.Select(ctx, tx, store.ScanValue[string], `SELECT name FROM users`)
	return slices.ContainsFunc(names, func(other string) bool { return strings.EqualFold(other, name) }), err
}

// keepAnAdmin refuses a change that has left no admin who can sign in.
func keepAnAdmin(ctx context.Context, tx *sql.Tx, before *apiv1.User) error {
	if before.GetRole() != string(authz.Admin) || before.GetDisabled() {
		return nil
	}
	var left bool
	const query = `SELECT EXISTS (SELECT 1 FROM users WHERE role = $1 AND disabled_at IS NULL)`
	if err := tx.QueryRowContext(ctx, query, string(authz.Admin)).Scan(&left); err != nil || left {
		return err
	}
	return status.Errorf(codes.FailedPrecondition, "%s is the last admin; make another first", before.GetName())
}

// Service is the gRPC service, and signs people in.
type Service struct {
	apiv1.UnimplementedUserServiceServer
	trail   *authz.Trail
	store   *store.Store
	signIns *prometheus.CounterVec
	// hashing bounds the memory that checking passwords takes.
	hashing chan struct{}
}

// New returns the accounts in a trail's store.
func New(trail *authz.Trail, registerer prometheus.Registerer) *Service {
	p := &Service{
		trail:   trail,
		store:   trail.Store,
		hashing: make(chan struct{}, 2),
		signIns: promauto.With(registerer).NewCounterVec(
			prometheus.CounterOpts{
				Name: "muster_sign_ins_total",
				Help: "Attempts to sign in to the console.",
			}, []string{"result"}),
	}
	for _, result := range []string{"succeeded", "refused", "limited"} {
		p.signIns.WithLabelValues(result)
	}
	return p
}

const selectUsers = `SELECT name, role, identity IS NOT NULL, user_groups, disabled_at IS NOT NULL, created_at, signed_in_at, version FROM users `

func scanUser(row store.Row) (*apiv1.User, error) {
	var u apiv1.User
	var created, signedIn store.Time
	err := row.Scan(&u.Name, &u.Role, &u.Federated, store.JSON(&u.Groups), &u.Disabled, &created, &signedIn,
		&u.Version)
	u.CreatedAt = created.Proto()
	u.SignedInAt = signedIn.Proto()
	return &u, err
}

func findUser(ctx context.Context, db store.Querier, name string) (*apiv1.User, error) {
	u, err := scanUser(db.QueryRowContext(ctx, selectUsers+`WHERE name = $1`, name))
	if errors.Is(err, sql.ErrNoRows) {
		err = status.Errorf(codes.NotFound, "there is no account called %.128q; see `muster user list`", name)
	}
	if err != nil {
		return nil, err
	}
	return u, addTeams(ctx, db, u)
}

func invalid(err error) error { return status.Error(codes.InvalidArgument, err.Error()) }

// CreateUser implements the gRPC service.
func (p *Service) CreateUser(ctx context.Context, request *apiv1.CreateUserRequest) (*apiv1.CreateUserResponse, error) {
	name := request.GetName()
	if !isUserName(name) {
		return nil, invalid(errors.New(
			"an account's name is 1 to 128 letters, digits and _ . @ + -, and starts with a letter or digit"))
	}
	role, err := authz.ParseRole(request.GetRole())
	if err != nil {
		return nil, invalid(err)
	}
	hash, err := p.hashPassword(ctx, request.GetPassword())
	if err != nil {
		return nil, err
	}
	response := &apiv1.CreateUserResponse{}
	return response, p.store.Tx(ctx, func(tx *sql.Tx) error {
		taken, err := nameTaken(ctx, tx, name)
		if err != nil {
			return err
		} else if taken {
			return status.Errorf(codes.AlreadyExists,
				"the name %s is taken; a disabled account keeps its name too, so that the audit trail stays clear",
				name)
		}
		onServer := string(role)
		if request.GetTeam() != "" {
			onServer = ""
		}
		_, err = tx.ExecContext(ctx, `INSERT INTO users (name, role, password_hash, created_at) VALUES ($1, $2, $3, $4)`,
			name, onServer, hash, store.At(p.trail.Now()))
		if err != nil {
			return err
		}
		if err := p.trail.Record(ctx, tx, "user.create", name, "role "+cmp.Or(onServer, NoRole)); err != nil {
			return err
		}
		if request.GetTeam() != "" {
			member := &apiv1.TeamMember{Name: authz.UserPrefix + name, Role: string(role)}
			if err := teams.SetRole(ctx, p.trail, tx, request.GetTeam(), member); err != nil {
				return err
			}
		}
		response.User, err = findUser(ctx, tx, name)
		return err
	})
}

// ListUsers implements the gRPC service.
func (p *Service) ListUsers(ctx context.Context, _ *apiv1.ListUsersRequest) (*apiv1.ListUsersResponse, error) {
	users, err := store.Select(ctx, p.store.Reader, scanUser, selectUsers+`ORDER BY lower(name)`)
	for _, u := range users {
		err = errors.Join(err, addTeams(ctx, p.store.Reader, u))
	}
	return &apiv1.ListUsersResponse{Users: users}, err
}

// Any reports whether there is an account to sign in with.
func (p *Service) Any(ctx context.Context) (found bool, err error) {
	err = p.store.Reader.QueryRowContext(ctx, `SELECT EXISTS (SELECT 1 FROM users)`).Scan(&found)
	return found, err
}
