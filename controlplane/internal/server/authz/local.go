package authz

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

// Local is a connection to the API from within the server, in the name of the
// context's caller. It goes by the same policy, so what is built on it can do
// nothing that a client could not.
type Local struct {
	guard   *Guard
	methods map[string]localMethod
}

type localMethod struct {
	service any
	handle  grpc.MethodHandler
}

// NewLocal returns a connection that has no services yet.
func NewLocal(guard *Guard) *Local { return &Local{guard: guard, methods: map[string]localMethod{}} }

// RegisterService implements [grpc.ServiceRegistrar].
func (l *Local) RegisterService(service *grpc.ServiceDesc, implementation any) {
	for _, method := range service.Methods {
		l.methods["/"+service.ServiceName+"/"+method.MethodName] = localMethod{implementation, method.Handler}
	}
}

// Invoke implements [grpc.ClientConnInterface].
func (l *Local) Invoke(ctx context.Context, method string, request, reply any, _ ...grpc.CallOption) error {
	ctx, err := l.guard.authoriseCall(ctx, method)
	if err != nil {
		return err
	}
	encoded, err := proto.Marshal(request.(proto.Message))
	if err != nil {
		return status.Error(codes.InvalidArgument, "the request holds text that is not UTF-8")
	}
	target := l.methods[method]
	response, err := target.handle(target.service, ctx,
		func(into any) error { return proto.Unmarshal(encoded, into.(proto.Message)) }, nil)
	if err == nil {
		proto.Merge(reply.(proto.Message), response.(proto.Message))
	}
	return l.guard.Public(ctx, method, err)
}

// NewStream implements [grpc.ClientConnInterface].
func (l *Local) NewStream(context.Context, *grpc.StreamDesc, string, ...grpc.CallOption) (grpc.ClientStream, error) {
	return nil, status.Error(codes.Unimplemented, "a local connection carries no streams")
}
