package authz

import (
	"context"
	"database/sql"
	"errors"
	"log/slog"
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
			caller, err := g.admit(ctx, callerAt(ctx), info.Header.Get("authorization"), info.FullMethodName,
				g.policy[info.FullMethodName])
			return WithCaller(ctx, caller), err
		}),
		grpc.ChainUnaryInterceptor(
			func(ctx context.Context, request any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
				response, err := handle(ctx, request)
				return response, g.public(ctx, info.FullMethod, err)
			},
		),
		grpc.ChainStreamInterceptor(g.watchStream),
	}
}

// Require puts the guard before an HTTP handler.
func (g *Guard) Require(least Role, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		caller, err := g.admit(r.Context(), Caller{Address: HostOf(r.RemoteAddr)}, r.Header.Values("Authorization"),
			r.Pattern, least)
		if err == nil {
			next.ServeHTTP(w, r.WithContext(WithCaller(r.Context(), caller)))
			return
		} else if status.Code(err) == codes.Unauthenticated {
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
	case codes.AlreadyExists, codes.FailedPrecondition:
		return http.StatusConflict
	case codes.ResourceExhausted:
		return http.StatusTooManyRequests
	case codes.Unavailable:
		return http.StatusServiceUnavailable
	}
	return http.StatusInternalServerError
}

// callerAt returns what the connection alone says of a caller.
func callerAt(ctx context.Context) Caller {
	from, _ := peer.FromContext(ctx)
	caller := Caller{Address: HostOf(from.Addr.String())}
	if info, _ := from.AuthInfo.(credentials.TLSInfo); len(info.State.VerifiedChains) > 0 {
		caller.Certificate = info.State.VerifiedChains[0][0]
		caller.Name = caller.Certificate.Subject.CommonName
		caller.Role = Node
		if pki.IsReplica(caller.Certificate) {
			caller.Role = Replica
		}
	}
	return caller
}

func (g *Guard) admit(
	ctx context.Context, caller Caller, authorization []string, method string, least Role,
) (Caller, error) {
	var err error
	if caller.Certificate == nil {
		credential := Hash(strings.Join(authorization, " "))
		if g.refusals.exhausted(caller.Address, credential) {
			g.refused.WithLabelValues(codes.ResourceExhausted.String()).Inc()
			return Caller{}, status.Error(codes.ResourceExhausted,
				"too many calls from this address have been refused; try again in a few seconds")
		}
		caller.Name, caller.Role, err = g.identify(ctx, authorization)
		g.refusals.note(credential, err == nil)
	}
	if status.Code(err) == codes.Unauthenticated {
		g.refusals.add(caller.Address)
		g.refused.WithLabelValues(codes.Unauthenticated.String()).Inc()
	} else if err == nil {
		err = g.Authorise(WithCaller(ctx, caller), method, least)
	}
	if err != nil {
		return Caller{}, g.public(ctx, method, err)
	}
	return caller, nil
}

// Authorise refuses the context's caller unless it has a role, and records that.
func (g *Guard) Authorise(ctx context.Context, method string, least Role) error {
	caller := CallerOf(ctx)
	if caller.Role.Includes(least) {
		return nil
	}
	g.refused.WithLabelValues(codes.PermissionDenied.String()).Inc()
	withinLimit := g.refusals.add(caller.Address)
	if least == "" {
		return status.Error(codes.PermissionDenied,
			"this server offers no such method; check that it is as new as the client")
	}
	if withinLimit {
		_ = g.public(ctx, method, g.trail.Record(ctx, g.trail.Store.DB, "access.deny", method, ""))
	}
	return status.Errorf(codes.PermissionDenied, "this needs the role %s, and %s has the role %s", least, caller.Name,
		caller.Role)
}

func (g *Guard) identify(ctx context.Context, authorization []string) (name string, role Role, err error) {
	scheme, token, _ := strings.Cut(strings.Join(authorization, " "), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return "", "", status.Error(codes.Unauthenticated, "the call carries no bearer token")
	}
	query := `SELECT name, role FROM tokens WHERE hash = $1 AND revoked_at IS NULL AND (expires_at IS NULL OR expires_at > $2)`
	if strings.HasPrefix(token, string(enrolment.JoinToken)) {
		query = `SELECT id, 'joiner' FROM join_tokens WHERE hash = $1 AND expires_at > $2`
	}
	err = g.trail.Store.Reader.QueryRowContext(ctx, query, Hash(token), store.At(g.trail.Now())).Scan(&name, &role)
	if errors.Is(err, sql.ErrNoRows) {
		err = status.Error(codes.Unauthenticated, "the token is unknown, expired or revoked")
	}
	return name, role, err
}

// watchStream ends a stream's context when its token is revoked or expires.
func (g *Guard) watchStream(
	service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handle grpc.StreamHandler,
) error {
	if CallerOf(stream.Context()).Certificate != nil {
		return g.public(stream.Context(), info.FullMethod, handle(service, stream))
	}
	ctx, cancel := context.WithCancelCause(stream.Context())
	defer cancel(nil)
	go func() {
		for ticks := time.Tick(recheckInterval); ; {
			select {
			case <-ctx.Done():
				return
			case <-ticks:
				if _, _, err := g.identify(ctx, metadata.ValueFromIncomingContext(ctx,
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
	return g.public(ctx, info.FullMethod, err)
}

type watchedStream struct {
	grpc.ServerStream
	ctx context.Context
}

func (s watchedStream) Context() context.Context { return s.ctx }

// public keeps the server's own faults for its log.
func (g *Guard) public(ctx context.Context, method string, err error) error {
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
