package conformance

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/musterfleet/muster/controlplane/internal/pluginhost"
	"github.com/musterfleet/muster/controlplane/internal/pluginhost/bundle"
	"github.com/musterfleet/muster/controlplane/internal/pluginhost/install"
	pluginv1 "github.com/musterfleet/muster/proto/muster/plugin/v1"
)

// explain words the error of a gRPC call.
func explain(err error) error {
	problem := status.Convert(err)
	if problem.Code() == codes.DeadlineExceeded {
		return errors.New("it did not answer in time")
	}
	return fmt.Errorf("gRPC says %s: %s", problem.Code(), shorten(problem.Message()))
}

// knock returns nil if a server answers on conn, even if only to say that it has no such method.
func (t *trial) knock(ctx context.Context, conn *grpc.ClientConn) error {
	ctx, cancel := context.WithTimeout(ctx, t.subject.CallTime)
	defer cancel()
	const absent = "/muster.plugin.v1.PluginService/Absent"
	err := conn.Invoke(ctx, absent, &pluginv1.DescribeRequest{}, &pluginv1.Description{})
	if err == nil || status.Code(err) == codes.Unimplemented {
		return nil
	}
	return explain(err)
}

func (t *trial) acceptsMuster(ctx context.Context) error { return t.knock(ctx, t.plugin.conn) }

func (t *trial) refusesOthers(ctx context.Context) error {
	other, err := pluginhost.NewIdentity()
	if err != nil {
		return err
	}
	anonymous := t.plugin.tls.Clone()
	anonymous.Certificates = nil
	impostor := anonymous.Clone()
	impostor.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		return &other.TLS.Certificates[0], nil
	}
	for _, client := range []struct {
		what string
		as   credentials.TransportCredentials
	}{
		{"without TLS", insecure.NewCredentials()},
		{"without a certificate", credentials.NewTLS(anonymous)},
		{"with another certificate", credentials.NewTLS(impostor)},
	} {
		conn, err := t.plugin.dial(client.as)
		if err != nil {
			return err
		}
		_, err = t.askDescription(ctx, conn)
		_ = conn.Close()
		if err == nil {
			return fmt.Errorf("it served a client %s", client.what)
		}
	}
	if err := t.acceptsMuster(ctx); err != nil {
		return fmt.Errorf("having refused them, it no longer serves muster: %w", err)
	}
	return nil
}

func (t *trial) isHealthy(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, t.subject.CallTime)
	defer cancel()
	health, err := healthv1.NewHealthClient(t.plugin.conn).Check(ctx, &healthv1.HealthCheckRequest{Service: "plugin"})
	if err != nil {
		return explain(err)
	}
	if health.GetStatus() != healthv1.HealthCheckResponse_SERVING {
		return fmt.Errorf("it reports %s", health.GetStatus())
	}
	return nil
}

func (t *trial) askDescription(ctx context.Context, conn *grpc.ClientConn) (*pluginv1.Description, error) {
	ctx, cancel := context.WithTimeout(ctx, t.subject.CallTime)
	defer cancel()
	return pluginv1.NewPluginServiceClient(conn).Describe(ctx, &pluginv1.DescribeRequest{})
}

func (t *trial) describes(ctx context.Context) error {
	wire, err := t.askDescription(ctx, t.plugin.conn)
	if err != nil {
		return explain(err)
	}
	if !bundle.IsDotted(wire.GetName(), 2) {
		return fmt.Errorf("its name %q is not NAMESPACE.NAME; %s", shorten(wire.GetName()), bundle.WordRule)
	}
	for _, offer := range wire.GetOffers() {
		if offer.GetKind() == pluginv1.OfferKind_OFFER_KIND_UNSPECIFIED {
			return fmt.Errorf("its offer %q has no kind, so muster would pass it over", shorten(offer.GetName()))
		}
	}
	data, err := proto.Marshal(wire)
	if err != nil {
		return err
	}
	return t.description.UnmarshalBinary(data)
}

func (t *trial) hasSoundSchemas(context.Context) error {
	return errors.Join(install.SchemaFaults(t.description)...)
}

func (t *trial) isQuietEnough(context.Context) error {
	if t.meter.Flooded() {
		return errors.New("it wrote more than 16 MiB or 100,000 lines in 10 seconds")
	}
	return nil
}

// shutsDown gives a second process the chance, since a busy machine can delay one exit past so short a limit.
func (t *trial) shutsDown(ctx context.Context) (err error) {
	if t.shutsDownOnce(ctx) == nil {
		return nil
	}
	t.plugin, err = t.launch(ctx)
	if err != nil {
		return err
	}
	return t.shutsDownOnce(ctx)
}

func (t *trial) shutsDownOnce(ctx context.Context) error {
	defer t.discard()
	// Connecting is no part of the time.
	if err := t.acceptsMuster(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, t.limits.exit)
	defer cancel()
	// Any other error may come of the very exit that is wanted.
	if err := askToShutDown(ctx, t.plugin.conn); status.Code(err) == codes.Unimplemented {
		return explain(err)
	}
	select {
	case <-t.plugin.exited:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("it was still there after %s, when muster would kill it", t.limits.exit)
	}
}

func (t *trial) diesWithMuster(context.Context) error {
	defer t.discard()
	_ = t.plugin.conn.Close()
	t.plugin.group.End()
	if !t.plugin.exitsWithin(2 * t.limits.exit) {
		return errors.New("its process outlived muster")
	}
	for deadline := time.Now().Add(t.limits.exit); t.plugin.listens(); time.Sleep(t.limits.exit / 20) {
		if time.Now().After(deadline) {
			return errors.New("a process that it started outlived muster, and still serves the socket")
		}
	}
	return nil
}
