package replica

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/musterfleet/muster/controlplane/internal/server/store"
	"github.com/musterfleet/muster/controlplane/internal/server/storedsecrets"
	"github.com/musterfleet/muster/proto/enrolment"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

var errNoKey = status.Error(codes.NotFound, "there is no such key")

// Keys serves the key of the stored secrets, and no other, to the other replicas.
type Keys struct {
	apiv1.UnimplementedKeyServiceServer
	Store *store.Store
}

// GetKey implements the gRPC service.
func (k Keys) GetKey(_ context.Context, request *apiv1.GetKeyRequest) (*apiv1.GetKeyResponse, error) {
	if !storedsecrets.IsKey(request.GetName()) {
		return nil, errNoKey
	}
	key, err := os.ReadFile(k.Store.KeyPath(request.GetName()))
	if err != nil {
		return nil, errNoKey
	}
	return &apiv1.GetKeyResponse{Key: key}, nil
}

// PutKey implements the gRPC service.
func (k Keys) PutKey(_ context.Context, request *apiv1.PutKeyRequest) (*apiv1.PutKeyResponse, error) {
	if !storedsecrets.IsKey(request.GetName()) {
		return nil, errNoKey
	}
	return &apiv1.PutKeyResponse{}, enrolment.WritePrivate(k.Store.KeyPath(request.GetName()), request.GetKey())
}

// AskAll calls every other replica at once, and returns an error or nil for each.
func (s *Set) AskAll(ctx context.Context, ask func(context.Context, *grpc.ClientConn) error) []error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	peers := s.Peers()
	failures := make([]error, len(peers))
	var asking sync.WaitGroup
	for i, conn := range peers {
		asking.Go(func() { failures[i] = ask(ctx, conn) })
	}
	asking.Wait()
	return failures
}

// Share implements [store.KeyPeers].
func (s *Set) Share(ctx context.Context, name string, key []byte) error {
	failures := s.AskAll(ctx, func(ctx context.Context, conn *grpc.ClientConn) error {
		_, err := apiv1.NewKeyServiceClient(conn).
			PutKey(ctx, &apiv1.PutKeyRequest{Name: name, Key: key}, grpc.WaitForReady(true))
		return err
	})
	if len(failures) == 0 || slices.Contains(failures, nil) {
		return nil
	}
	return fmt.Errorf("no other replica took the new key, so it is not used: %s", errors.Join(failures...).Error())
}

// Fetch implements [store.KeyPeers].
func (s *Set) Fetch(ctx context.Context, name string) []byte {
	var found atomic.Pointer[apiv1.GetKeyResponse]
	s.AskAll(ctx, func(ctx context.Context, conn *grpc.ClientConn) error {
		reply, err := apiv1.NewKeyServiceClient(conn).
			GetKey(ctx, &apiv1.GetKeyRequest{Name: name}, grpc.WaitForReady(true))
		if err == nil {
			found.Store(reply)
		}
		return err
	})
	return found.Load().GetKey()
}
