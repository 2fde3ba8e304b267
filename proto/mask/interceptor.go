package mask

import (
	"context"
	"errors"
	"io"

	"google.golang.org/grpc"
	"google.golang.org/grpc/status"
)

// StreamServerInterceptor masks the frames and the status of every stream that
// a server handles, as the field options in muster.value.v1 direct. A frame that
// is sent is changed in place. Text held back from chunks that never end is dropped.
func (s *Set) StreamServerInterceptor() grpc.StreamServerInterceptor {
	return func(server any, inner grpc.ServerStream, _ *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
		return s.hideError(handle(server, &serverStream{inner, s.newGate(inner)}))
	}
}

// StreamClientInterceptor is [Set.StreamServerInterceptor] for a client.
func (s *Set) StreamClientInterceptor() grpc.StreamClientInterceptor {
	return func(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string,
		open grpc.Streamer, options ...grpc.CallOption,
	) (grpc.ClientStream, error) {
		inner, err := open(ctx, desc, conn, method, options...)
		if err != nil {
			return nil, s.hideError(err)
		}
		return &clientStream{inner, s.newGate(inner)}, nil
	}
}

type serverStream struct {
	grpc.ServerStream
	gate gate
}

func (s *serverStream) SendMsg(frame any) error { return s.gate.SendMsg(frame) }
func (s *serverStream) RecvMsg(frame any) error { return s.gate.RecvMsg(frame) }

type clientStream struct {
	grpc.ClientStream
	gate gate
}

func (s *clientStream) SendMsg(frame any) error { return s.gate.SendMsg(frame) }
func (s *clientStream) RecvMsg(frame any) error { return s.gate.RecvMsg(frame) }

// Stream masks the frames of a stream that no gRPC server or client holds.
func (s *Set) Stream(inner FrameStream) FrameStream { return new(s.newGate(inner)) }

// FrameStream is the part of a gRPC stream that carries frames.
type FrameStream interface {
	SendMsg(frame any) error
	RecvMsg(frame any) error
}

// gate needs no lock, since gRPC allows one sender and one receiver at a time.
type gate struct {
	inner   FrameStream
	out, in direction
}

func (s *Set) newGate(inner FrameStream) gate {
	return gate{inner: inner, out: direction{set: s}, in: direction{set: s, fromPeer: true}}
}

func (g *gate) SendMsg(frame any) error {
	if err := g.out.mask(frame); err != nil {
		return err
	}
	return g.out.set.hideError(g.inner.SendMsg(frame))
}

func (g *gate) RecvMsg(frame any) error {
	if err := g.inner.RecvMsg(frame); err != nil {
		return g.in.set.hideError(err)
	}
	return g.in.mask(frame)
}

// hideError keeps an error that holds no secret, io.EOF among them. The details
// of a status declare no kinds, so they are dropped.
func (s *Set) hideError(err error) error {
	if err == nil {
		return err
	}
	st, isStatus := status.FromError(err)
	if !isStatus {
		if errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
			st = status.FromContextError(err)
		}
		// io.EOF ends a stream, even if "EOF" is somebody's secret.
		if err == io.EOF { //nolint:errorlint // gRPC returns it unwrapped, and a wrapper may hold a secret.
			return err
		}
	}
	hidden := s.Hide(st.Message())
	if hidden == st.Message() && len(st.Proto().GetDetails()) == 0 {
		return err
	}
	return status.Error(st.Code(), validUTF8(hidden))
}
