package calls

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"slices"

	"github.com/musterfleet/muster/proto/action"
	"github.com/musterfleet/muster/proto/execstream"
	"github.com/musterfleet/muster/proto/module"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
)

// Files reads the files of the control plane that calls offer.
type Files interface {
	Digest(path string) (execstream.Binary, error)
	ReadRange(path string, offset int64, length int) ([]byte, error)
}

// Offers holds what one call lets a node read, and a node can read nothing else.
type Offers struct {
	files Files
	list  []offer
}

type offer struct {
	sha256 []byte
	data   []byte
	path   string
}

// Offer describes content, which may be nil, for a call. Small content rides in the call itself.
func (l *Layer) Offer(content *action.Content) (*executorv1.Content, *Offers, error) {
	offers := &Offers{files: l.Files}
	if content == nil {
		return nil, offers, nil
	}
	data := content.Data
	if content.Path != "" {
		digest, err := l.Files.Digest(content.Path)
		if err != nil {
			return nil, nil, err
		}
		if digest.Size > module.ChunkSize {
			return offers.addFile(digest), offers, nil
		}
		data, err = l.Files.ReadRange(content.Path, 0, int(digest.Size))
		if err != nil {
			return nil, nil, err
		}
	}
	sum := sha256.Sum256(data)
	described := &executorv1.Content{Sha256: sum[:], Size: uint64(len(data))}
	if len(data) <= module.ChunkSize && !content.Cached {
		described.Inline = data
	} else {
		offers.list = append(offers.list, offer{sha256: sum[:], data: data})
	}
	return described, offers, nil
}

func (o *Offers) pending() bool { return o != nil && len(o.list) > 0 }

func (o *Offers) addFile(digest execstream.Binary) *executorv1.Content {
	o.list = append(o.list, offer{sha256: digest.SHA256, path: digest.Path})
	return &executorv1.Content{Sha256: digest.SHA256, Size: uint64(digest.Size)}
}

func (o *Offers) read(_ context.Context, sha256 []byte, offset int64, length int) ([]byte, error) {
	i := slices.IndexFunc(o.list, func(offered offer) bool { return bytes.Equal(offered.sha256, sha256) })
	switch {
	case i < 0 || offset < 0:
		return nil, errors.New("the call offers no such content")
	case o.list[i].path != "":
		return o.files.ReadRange(o.list[i].path, offset, length)
	}
	data := o.list[i].data
	data = data[min(offset, int64(len(data))):]
	return data[:min(length, len(data))], nil
}
