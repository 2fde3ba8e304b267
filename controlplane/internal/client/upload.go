package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/musterfleet/muster/controlplane/internal/server/rollout/snapshot"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

const uploadChunk = 1 << 20

// UploadDirectory sends a snapshot of dir, and returns the id that the server has for it.
func UploadDirectory(ctx context.Context, api apiv1.RolloutServiceClient, dir string) (id string, err error) {
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return "", fmt.Errorf("%s is not a directory", dir)
	}
	root, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	return upload(ctx, api, newPacker(root))
}

func upload(ctx context.Context, api apiv1.RolloutServiceClient, packer *snapshot.Packer) (id string, err error) {
	archive, err := packer.Pack()
	if err != nil {
		return "", err
	}
	stream, err := api.UploadProject(ctx)
	if err != nil {
		return "", err
	}
	for chunk := range slices.Chunk(archive, uploadChunk) {
		err := stream.Send(&apiv1.UploadProjectRequest{Chunk: chunk})
		if errors.Is(err, io.EOF) {
			break // The reply says why.
		}
		if err != nil {
			return "", err
		}
	}
	reply, err := stream.CloseAndRecv()
	return reply.GetProjectId(), err
}
