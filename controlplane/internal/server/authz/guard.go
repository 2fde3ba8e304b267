package authz

import (
	"context"
	"crypto/tls"
	"database/sql"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/tap"

	"github.com/musterfleet/muster/controlplane/internal/server/pki"
	"github.com/musterfleet/muster/controlplane/internal/server/store"
	"github.com/musterfleet/muster/proto/enrolment"
)

// recheckInterval is how long a stream may outlast its token.
const recheckInterval = time.Second

// Guard decides which calls reach a handler.
type Guard struct {
	trail    *Trail
	policy   Policy
	log      *slog.Logger
	refusals refusals
	refused  *prometheus.CounterVec
}

// NewGuard returns a guard that reads tokens from the trail's store.
func NewGuard(trail *Trail, policy Policy, log *slog.Logger, registerer prometheus.Registerer) *Guard {
	g := &Guard{
		trail:    trail,
		policy:   policy,
		log:      log,
		refusals: refusals{now: trail.Now},
		refused: promauto.With(registerer).NewCounterVec(
			prometheus.CounterOpts{
				Name: "muster_access_refusals_total",
				Help: "Calls refused before they reached a handler, by gRPC code.",
			}, []string{"code"}),
	}
	for _, code := range []codes.Code{codes.Unauthenticated, codes.PermissionDenied, codes.ResourceExhausted} {
		g.refused.WithLabelValues(code.String())
	}
	return g
}

// ServerOptions put the guard before every method of a gRPC server. It is a tap
// because interceptors run only after a request has been read into memory. Its
// one query holds up no connection but the caller's.
func (g *Guard) ServerOptions() []grpc.ServerOption {
	return []grpc.ServerOption{
		grpc.InTapHandle(func(ctx context.Context, info *tap.Info) (context.Context, error) {
			caller, err := g.admit(ctx, callerAt(ctx), info.Header.Get("authorization"),
				strings.Join(info.Header.Get(enrolment.TeamHeader), ","))
			if err != nil {
				return ctx, g.Public(ctx, info.FullMethodName, err)
			}
			ctx, err = g.authoriseCall(WithCaller(ctx, caller), info.FullMethodName)
			if err != nil {
				return ctx, err
			}
			return ctx, checkFitsTeam(caller, info.FullMethodName)
		}),
		grpc.ChainUnaryInterceptor(
			func(ctx context.Context, request any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
				response, err := handle(ctx, request)
				return response, g.Public(ctx, info.FullMethod, err)
			},
		),
		grpc.ChainStreamInterceptor(g.watchStream),
	}
}

// Require puts the guard before an HTTP handler, which must keep to the caller's team.
func (g *Guard) Require(least Role, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		caller, err := g.admit(r.Context(), Caller{Address: HostOf(r.RemoteAddr)}, r.Header.Values("Authorization"),
			r.URL.Query().Get("team"))
		ctx := WithCaller(r.Context(), caller)
		if err == nil {
			err = g.Authorise(ctx, r.Pattern, least)
		}
		if err == nil {
			next.ServeHTTP(w, r.WithContext(ctx))
			return
		}
		err = g.Public(ctx, r.Pattern, err)
		if status.Code(err) == codes.Unauthenticated {
			w.Header().Set("WWW-Authenticate", "Bearer")
		}
		http.Error(w, status.Convert(err).Message(), HTTPStatus(status.Code(err)))
	})
}

// HTTPStatus is how HTTP says what a failed call's code does.
func HTTPStatus(code codes.Code) int {
	switch code {
	case codes.InvalidArgument:
		return http.StatusBadRequest
	case codes.Unauthenticated:
		return http.StatusUnauthorized
	case codes.PermissionDenied:
		return http.StatusForbidden
	case codes.NotFound:
		return http.StatusNotFound
	case codes.AlreadyExists, codes.FailedPrecondition, codes.Aborted:
		return http.StatusConflict
	case codes.ResourceExhausted:
		return http.StatusTooManyRequests
	case codes.Unavailable:
		return http.StatusServiceUnavailable
	}
	return http.StatusInternalServerError
}

// AdmitCertificate is the guard of a connection whose certificate has been verified, and that no gRPC server holds.
func (g *Guard) AdmitCertificate(address net.Addr, state tls.ConnectionState, method string) (context.Context, error) {
	return g.authoriseCall(WithCaller(context.Background(), callerFrom(address, state)), method)
}

// callerAt returns what the connection alone says of a caller.
func callerAt(ctx context.Context) Caller {
	from, _ := peer.FromContext(ctx)
	info, _ := from.AuthInfo.(credentials.TLSInfo)
	return callerFrom(from.Addr, info.State)
}

func callerFrom(address net.Addr, state tls.ConnectionState) Caller {
	caller := Caller{Address: HostOf(address.String())}
	if len(state.VerifiedChains) > 0 {
		caller.Certificate = state.VerifiedChains[0][0]
		caller.Name = caller.Certificate.Subject.CommonName
		caller.Role = Node
		if pki.IsReplica(caller.Certificate) {
			caller.Role = Replica
		}
	}
	return caller
}

// admit finds out who is calling, and in which team.
func (g *Guard) admit(ctx context.Context, caller Caller, authorization []string, team string) (Caller, error) {
	var err error
	if caller.Certificate == nil {
		credential := Hash(strings.Join(authorization, " "))
		if g.refusals.exhausted(caller.Address, credential) {
			g.refused.WithLabelValues(codes.ResourceExhausted.String()).Inc()
			return Caller{}, status.Error(codes.ResourceExhausted,
				"too many calls from this address have been refused; try again in a few seconds")
		}
		caller, err = g.identify(ctx, caller, authorization)
		g.refusals.note(credential, err == nil)
	}
	if status.Code(err) == codes.Unauthenticated {
		g.refusals.add(caller.Address)
		g.refused.WithLabelValues(codes.Unauthenticated.String()).Inc()
	}
	if err != nil {
		return Caller{}, err
	}
	return g.chooseTeam(ctx, caller, team)
}

// authoriseCall returns the context in which a method may run. One that is not for teams runs outside any.
func (g *Guard) authoriseCall(ctx context.Context, method string) (context.Context, error) {
	if forTeams[method] {
		return ctx, g.Authorise(ctx, method, g.policy[method])
	}
	return WithCaller(ctx, CallerOf(ctx).OnServer()), g.AuthoriseOnServer(ctx, method, g.policy[method])
}

// AuthoriseOnServer is [Guard.Authorise] for what no role in a team allows.
func (g *Guard) AuthoriseOnServer(ctx context.Context, method string, least Role) error {
	caller := CallerOf(ctx)
	if caller.OnServer().Role.Includes(least) {
		return nil
	}
	if caller.Team == "" || least == "" {
		return g.Authorise(ctx, method, least)
	}
	g.deny(ctx, method)
	return status.Errorf(codes.PermissionDenied,
		"this needs the role %s on the whole server, and %s has the role %s in the team %s",
		least, caller.Name, caller.Role, caller.Team)
}

// Authorise refuses the context's caller unless it has a role, and records that.
func (g *Guard) Authorise(ctx context.Context, method string, least Role) error {
	caller := CallerOf(ctx)
	if caller.Role.Includes(least) {
		return nil
	}
	if least == "" {
		g.countDenial(caller)
		return status.Error(codes.PermissionDenied,
			"this server offers no such method; check that it is as new as the client")
	}
	g.deny(ctx, method)
	return status.Errorf(codes.PermissionDenied, "this needs the role %s, and %s has the role %s", least, caller.Name,
		caller.Role)
}

func (g *Guard) countDenial(caller Caller) (withinLimit bool) {
	g.refused.WithLabelValues(codes.PermissionDenied.String()).Inc()
	return g.refusals.add(caller.Address)
}

func (g *Guard) deny(ctx context.Context, method string) {
	if g.countDenial(CallerOf(ctx)) {
		_ = g.Public(ctx, method, g.trail.Record(ctx, g.trail.Store.DB, "access.deny", method, ""))
	}
}

// identify adds to a caller what their token says.
func (g *Guard) identify(ctx context.Context, caller Caller, authorization []string) (Caller, error) {
	scheme, token, _ := strings.Cut(strings.Join(authorization, " "), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return caller, status.Error(codes.Unauthenticated, "the call carries no bearer token")
	}
	query := `
		SELECT name, role, team FROM tokens
		WHERE hash = $1 AND revoked_at IS NULL AND (expires_at IS NULL OR expires_at > $2)`
	if strings.HasPrefix(token, string(enrolment.JoinToken)) {
		query = `SELECT id, 'joiner', '' FROM join_tokens WHERE hash = $1 AND expires_at > $2`
	}
	err := g.trail.Store.Reader.QueryRowContext(ctx, query, Hash(token), store.At(g.trail.Now())).
		Scan(&caller.Name, &caller.Role, &caller.Team)
	if errors.Is(err, sql.ErrNoRows) {
		err = status.Error(codes.Unauthenticated, "the token is unknown, expired or revoked")
	}
	return caller, err
}

// watchStream ends a stream's context when its token is revoked or expires.
func (g *Guard) watchStream(
	service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handle grpc.StreamHandler,
) error {
	if CallerOf(stream.Context()).Certificate != nil {
		return g.Public(stream.Context(), info.FullMethod, handle(service, stream))
	}
	ctx, cancel := context.WithCancelCause(stream.Context())
	defer cancel(nil)
	go func() {
		for ticks := time.Tick(recheckInterval); ; {
			select {
			case <-ctx.Done():
				return
			case <-ticks:
				if _, err := g.identify(ctx, Caller{}, metadata.ValueFromIncomingContext(ctx,
					"authorization")); status.Code(err) == codes.Unauthenticated {
					cancel(err)
				}
			}
		}
	}()
	err := handle(service, watchedStream{stream, ctx})
	if cause := context.Cause(ctx); status.Code(cause) == codes.Unauthenticated {
		return cause
	}
	return g.Public(ctx, info.FullMethod, err)
}

type watchedStream struct {
	grpc.ServerStream
	ctx context.Context
}

func (s watchedStream) Context() context.Context { return s.ctx }

// Public keeps the server's own faults for its log.
func (g *Guard) Public(ctx context.Context, method string, err error) error {
	if _, meant := status.FromError(err); meant {
		return err
	}
	if ctx.Err() != nil {
		return status.FromContextError(ctx.Err()).Err()
	}
	if g.trail.Store.SaysFull(err) {
		return status.Error(codes.Unavailable,
			"the disk of the server's database is full; make room there, and try again")
	}
	if g.trail.Store.Transient(err) {
		return status.Error(codes.Unavailable, "the server's database does not answer; try again")
	}
	g.log.Error("a call failed", "method", method, "error", err)
	return status.Error(codes.Internal, "the server met a fault; its log has the cause")
}
